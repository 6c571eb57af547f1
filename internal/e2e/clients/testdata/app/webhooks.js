// The actions on webhooks, and their receiver, against `ethpush dev`.
import assert from 'node:assert/strict';
import { EventEmitter, on, once } from 'node:events';
import { createServer } from 'node:http';
import { after, test } from 'node:test';

import { EthpushError, ethpushActions, receiveWebhook, WebhookVerificationError } from 'ethpush';
import { Webhook } from 'standardwebhooks';
import { createClient, createWalletClient, custom, fallback, http, parseAbi, publicActions, webSocket } from 'viem';
import { mnemonicToAccount } from 'viem/accounts';
import { localhost } from 'viem/chains';

const [addr, deadAddr, tokenCode] = process.argv.slice(2);
const account = mnemonicToAccount('test test test test test test test test test test test junk');
const to = '0x00000000000000000000000000000000000a11ce';
const secret = `whsec_${btoa('a secret for these tests alone')}`;

/** Starts a receiver on Node's own server. `items(n)` resolves to the next messages' items, once there are that many. */
async function receiver(t, parameters) {
  const events = new EventEmitter();
  const messages = on(events, 'message');
  const taken = new Set();
  const take = (message) => taken.has(message.id) || (taken.add(message.id) && events.emit('message', message));
  const server = createServer((request, response) => receiveWebhook(request, parameters).then(
    (message) => response.end(() => take(message)),
    () => response.writeHead(400).end(),
  ));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const next = async () => (await messages.next()).value[0];
  const items = async (n) => (n > 0 ? next().then(async (message) => [...message.items, ...(await items(n - message.items.length))]) : []);
  return { url: `http://127.0.0.1:${server.address().port}`, next, items };
}

const connect = (transport) => createWalletClient({ account, chain: localhost, transport, pollingInterval: 20 }).extend(publicActions).extend(ethpushActions);

for (const [kind, transport] of [['WebSocket', webSocket(`ws://${addr}`)], ['HTTP', http(`http://${addr}`)]]) {
  const client = connect(transport);
  after(async () => (await client.transport.getRpcClient?.())?.close());

  test(`${kind}: a webhook is made, moved, rotated and deleted`, async (t) => {
    const parameters = { secret, stream: 'transfers' };
    const { url, next, items } = await receiver(t, parameters);
    const hook = await client.createWebhook({ url, stream: 'transfers', addresses: [{ to }] });
    const { id } = hook;
    assert.deepEqual(hook.request, ['transfers', { addresses: [{ to }], includeRemoved: true, includeCursor: true }]);
    assert.deepEqual([hook.state, typeof hook.blockNumber, hook.nextAttempt], ['active', 'bigint', null]);

    // The receiver has yet to get the secret that the server made.
    const hash = await client.sendTransaction({ to, value: 7n });
    let listed;
    do [listed] = await client.getWebhooks(); while (!listed.nextAttempt);
    assert.deepEqual([listed.state, listed.nextAttempt.constructor, listed.secret], ['retrying', Date, undefined]);
    parameters.secret = hook.secret;
    await client.updateWebhook({ id, paused: false });
    const message = await next();
    const [paid] = message.items;
    assert.match(message.id, /^msg_/);
    assert.deepEqual([message.webhook, message.markers, paid.amount, paid.transactionHash, paid.removed], [id, [], 7n, hash, false]);

    assert.equal((await client.updateWebhook({ id, paused: true })).state, 'paused');
    for (const move of [{ cursor: hook.cursor }, { fromBlock: paid.blockNumber }]) {
      parameters.secret = (await client.updateWebhook({ id, paused: false, rotateSecret: true, ...move })).secret;
      assert.deepEqual(await items(1), [paid]);
    }
    await client.request({ method: 'dev_reorg', params: [1] });
    const [removal] = await items(2); // and the same payment in another block
    assert.deepEqual([removal.id, removal.amount, removal.removed], [paid.id, 7n, true]);

    await client.deleteWebhook({ id });
    await assert.rejects(client.deleteWebhook({ id }), { name: 'EthpushError', code: -32000, message: /^webhook not found/ });
  });
}

test('each stream has the items that a read has, and markers if it asks', async (t) => {
  const client = connect(http(`http://${addr}`));
  const { contractAddress: address, blockNumber } = await client.waitForReceipt({ hash: await client.deployContract({ abi: [], bytecode: tokenCode }) });
  const { value: { cursor } } = await client.readLogs({ address, fromBlock: blockNumber }).next();
  const hash = await client.writeContract({ address, abi: parseAbi(['function mint(address, uint256)']), functionName: 'mint', args: [to, 5n] });
  await client.waitForReceipt({ hash });

  for (const [stream, read, filter] of [
    ['transactionReceipts', client.readTransactionReceipts, { transactionHashes: [hash], fromBlock: blockNumber, includeTimestamp: true }],
    ['accountUpdate', client.readAccountUpdates, { accounts: [address], storage: true, fromBlock: blockNumber }],
    ['transfers', client.readTransfers, { tokens: [address], kinds: ['erc20'], fromBlock: blockNumber }],
    ['logs', client.readLogs, { address, cursor }],
  ]) {
    const { url, next } = await receiver(t, { secret, chain: localhost });
    const { id } = await client.createWebhook({ url, secret, stream, ...filter, progress: 0 });
    const items = [];
    let message, last;
    while (last?.blockNumber !== blockNumber + 1n) {
      message = await next();
      items.push(...message.items);
      last = message.markers.at(-1);
    }
    assert.deepEqual([message.type, last.after, last.cursor], [stream, message.items.length, message.cursor]);
    assert(items.length > 0);
    assert.deepEqual(items, (await read(filter).next()).value.items);
    await client.deleteWebhook({ id });
  }
});

test('what is unsafe to repeat is sent once', async (t) => {
  const { url } = await receiver(t, { secret });
  const create = { url, stream: 'logs', address: to };
  const through = (...transports) => createClient({ transport: fallback([http(`http://${deadAddr}`), ...transports, http(`http://${addr}`)]) }).extend(ethpushActions);
  const { id, cursor } = await through().createWebhook(create);
  for (const [code, name] of [[-32603, 'OutcomeUnknownError'], [-32005, 'EthpushError']]) {
    const client = through(custom({ request: ({ method }) => (method === 'ethpush_status' ? Promise.resolve({}) : Promise.reject(Object.assign(new Error('no'), { code }))) }));
    await assert.rejects(client.createWebhook(create), { name });
    for (const change of [{ rotateSecret: true }, { cursor }, { fromBlock: 0n }]) await assert.rejects(client.updateWebhook({ id, ...change }), { name });
    assert.equal(await client.updateWebhook({ id, paused: true }).then(() => -32603, (error) => error.code), code);
  }
  await assert.rejects(through().createWebhook({ url, stream: 'transfer' }), /give one of transactionReceipts/);
  await assert.rejects(through().createWebhook({ url, stream: 'transfers', addresses: undefined }), /addresses is undefined/);
  assert.equal((await through().getWebhooks()).length, 1);
});

function signed(message, age = 0) {
  const body = JSON.stringify({ timestamp: '2026-01-02T03:04:05Z', ...message });
  const time = new Date(Date.now() - age);
  const headers = { 'Webhook-Id': 'msg_1', 'Webhook-Timestamp': String(Math.floor(time / 1000)), 'Webhook-Signature': new Webhook(secret).sign('msg_1', time, body) };
  return { headers, body };
}
const data = { webhook: '0x1', items: [], cursor: 'é' };
const good = signed({ type: 'logs', data });
const fetched = (init) => new Request('http://127.0.0.1/', { method: 'POST', duplex: 'half', ...good, ...init });

test('a request may take any usual form', async () => {
  const bytes = new TextEncoder().encode(good.body);
  for (const request of [good, fetched(), { ...good, body: Buffer.from(bytes) }, { headers: new Headers(good.headers), body: bytes.buffer }]) {
    assert.deepEqual(await receiveWebhook(request, { secret, maxBytes: bytes.length }), { id: 'msg_1', type: 'logs', time: new Date(1767323045000), markers: [], ...data });
  }
});

test('the error message suits any receiver', async () => {
  const request = signed({ type: 'error', data: { ...data, error: { code: 4444, message: 'pruned', data: { oldest: '0x9' } } } });
  const { type, items, error } = await receiveWebhook(request, { secret, stream: 'transfers' });
  assert.deepEqual([type, items, error.constructor, error.code, error.data.oldest], ['error', [], EthpushError, 4444, '0x9']);
});

test('a bad message says why', async () => {
  const used = fetched();
  await used.text();
  const endless = new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(1 << 20)) });
  for (const [request, parameters, kind, message] of [
    [good, { secret: 'whsec_b3RoZXI=' }, WebhookVerificationError, /No matching signature/],
    [{ ...good, body: good.body.replace('0x1', '0x2') }, {}, WebhookVerificationError, /No matching signature/],
    [fetched({ body: null }), {}, WebhookVerificationError, /No matching signature/],
    [{ ...good, headers: {} }, {}, WebhookVerificationError, /Missing required headers/],
    [signed({ type: 'logs', data }, 3_600_000), {}, WebhookVerificationError, /too old/],
    [good, { secret: undefined }, TypeError, /secret is missing/],
    [good, { secret: '' }, TypeError, /secret is missing/],
    [{ ...good, body: JSON.parse(good.body) }, {}, TypeError, /read or parsed already/],
    [used, {}, TypeError, /read or parsed already/],
    [fetched({ body: endless }), {}, RangeError, /over 67108864 bytes/],
    [good, { maxBytes: good.body.length }, RangeError, /over \d+ bytes/],
    [good, { stream: 'transfers' }, Error, /of the stream "logs", and this receiver takes transfers/],
    [signed({ type: 'blocks', data }), {}, Error, /of the stream "blocks"/],
    [signed({ type: 'invoice.paid' }), {}, Error, /check that this is an ethpush server/],
  ]) {
    await assert.rejects(receiveWebhook(request, { secret, ...parameters }), (error) => error instanceof kind && message.test(error.message), String(message));
  }
});
