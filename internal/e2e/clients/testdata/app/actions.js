// The actions as a wallet uses them, against `ethpush dev`.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { EthpushError, ethpushActions } from 'ethpush';
import { createWalletClient, http, pad, parseAbi, publicActions, webSocket } from 'viem';
import { mnemonicToAccount } from 'viem/accounts';
import { localhost } from 'viem/chains';

const [addr, tokenCode] = process.argv.slice(2);
const account = mnemonicToAccount('test test test test test test test test test test test junk');
const to = '0x00000000000000000000000000000000000a11ce';

for (const [name, transport] of [['WebSocket', webSocket(`ws://${addr}`)], ['HTTP', http(`http://${addr}`)]]) {
  const client = createWalletClient({ account, chain: localhost, transport, pollingInterval: 20 }).extend(publicActions).extend(ethpushActions);
  const pay = () => client.sendTransaction({ to, value: 1n });
  const ending = (parameters) => new Promise((onError) => client.watchAccountUpdates({ onUpdate() {}, ...parameters, onError }));
  after(async () => (await client.transport.getRpcClient?.())?.close());

  test(`${name}: waitForReceipt, racing with mining and after it`, async () => {
    for (let i = 0; i < 5; i++) {
      const hash = await pay();
      for (let again = 0; again < 2; again++) {
        const receipt = await client.waitForReceipt({ hash });
        assert.deepEqual([receipt.transactionHash, receipt.status, receipt.gasUsed], [hash, 'success', 21000n]);
      }
    }
  });

  test(`${name}: waitForReceipt waits for its finality`, async () => {
    const hash = await pay();
    const { blockNumber } = await client.waitForReceipt({ hash });
    await assert.rejects(client.waitForReceipt({ hash, finality: 1, signal: AbortSignal.timeout(300) }), { name: 'TimeoutError' });
    const deep = client.waitForReceipt({ hash, finality: 1 });
    await pay();
    assert.equal((await deep).blockNumber, blockNumber);
  });

  test(`${name}: a token balance, by its holder`, async () => {
    const { contractAddress: address, blockNumber } = await client.waitForReceipt({ hash: await client.deployContract({ abi: [], bytecode: tokenCode }) });
    const hash = await client.writeContract({ address, abi: parseAbi(['function mint(address, uint256)']), functionName: 'mint', args: [to, 5n] });
    let unwatch;
    const update = await new Promise((onUpdate) => {
      unwatch = client.watchAccountUpdates({ accounts: [to], preKeccak256StorageKey: [to], fromBlock: blockNumber, onUpdate });
    });
    unwatch();
    assert.deepEqual([update.type, update.transactionHash, update.slots[0].address, update.slots[0].value], ['storage', hash, address, pad('0x05')]);
  });

  test(`${name}: mistakes reach the caller`, async () => {
    assert.throws(() => client.watchTransactionReceipts({ addresses: undefined, onReceipt() {} }), /addresses is undefined/);
    assert.throws(() => client.readLogs({ address: [] }), /address is empty/);
    await assert.rejects(client.readTransfers({ fromTime: new Date('soon') }).next(), /fromTime is Invalid Date/);
    await assert.rejects(client.readTransfers({ fromTime: Date.now() }).next(), /milliseconds/);
    await assert.rejects(client.readTransfers({ signal: AbortSignal.abort() }).next(), { name: 'AbortError' });
    const empty = await ending({ accounts: [] });
    assert(empty instanceof EthpushError && empty.code === -32602, empty);
    assert.match((await ending({ ballance: true })).message, /ballance/);
    const thrown = new Error('the database is down');
    assert.equal(await ending({ onProgress: () => Promise.reject(thrown) }), thrown);
  });
}

test('a read that waits holds up nothing in a batch', async (t) => {
  const transport = http(`http://${addr}`, { batch: { wait: 50 }, timeout: 0 });
  const client = createWalletClient({ account, chain: localhost, transport }).extend(publicActions).extend(ethpushActions);
  const began = Date.now();
  await new Promise((onProgress) => t.after(client.watchTransactionReceipts({ transactionHashes: [pad('0x01')], onProgress, onReceipt() {} })));
  for (let i = 0; i < 3; i++) await client.getBalance({ address: to });
  assert(Date.now() - began < 20_000, 'a call took as long as the wait');
});

// The clock jumps, so no answer can come in time.
test('a silent WebSocket is given up, and the stream goes on', async (t) => {
  const client = createWalletClient({ account, chain: localhost, transport: webSocket(`ws://${addr}`) }).extend(ethpushActions);
  await client.transport.getRpcClient();
  t.mock.timers.enable({ apis: ['setInterval'] });
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  let cause;
  t.after(client.watchTransactionReceipts({
    onProgress: () => cause ?? t.mock.timers.tick(45_000),
    onRetry(error) {
      cause = error;
      return client.sendTransaction({ to, value: 1n });
    },
    onReceipt: resolve,
  }));
  assert.equal((await promise).to, to);
  assert.match(cause.message, /stopped answering/);
});
