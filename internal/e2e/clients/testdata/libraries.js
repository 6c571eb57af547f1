// viem, ethers and web3.js as they come, against a server whose last block holds `hashes`.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { JsonRpcProvider, SocketSubscriber, WebSocketProvider } from 'ethers';
import { createPublicClient, webSocket } from 'viem';
import { core, Web3 } from 'web3';

const [addr, block, ...hashes] = process.argv.slice(2);
const url = `ws://${addr}`;
const filter = { fromBlock: Number(block), includeRemoved: true };

/** Resolves once `subscribe` has delivered the block's last receipt, and fails if any before it was lost. */
async function expectBacklog(subscribe) {
  const got = [];
  await new Promise((resolve, reject) => {
    subscribe(({ transactionHash }) => {
      got.push(transactionHash);
      if (transactionHash === hashes.at(-1)) resolve();
    }).catch(reject);
  });
  assert.deepEqual(got, hashes);
}

class Web3Receipts extends core.Web3Subscription {
  _buildSubscriptionParams() {
    return ['transactionReceipts', this.args];
  }
}

// viem and web3.js drop a notification that comes before, or right behind, the reply.
test('viem gets a backlog whole', async (t) => {
  const client = createPublicClient({ transport: webSocket(url) });
  t.after(async () => (await client.transport.getRpcClient()).close());
  for (let i = 0; i < 10; i++) {
    await expectBacklog((deliver) => client.transport.subscribe({ params: ['transactionReceipts', filter], onData: ({ result }) => deliver(result) }));
  }
});

test('ethers gets a backlog whole', async (t) => {
  const provider = new WebSocketProvider(url);
  t.after(() => provider.destroy());
  await expectBacklog(async (deliver) => {
    const subscriber = new SocketSubscriber(provider, ['transactionReceipts', filter]);
    subscriber._emit = async (_, result) => deliver(result);
    subscriber.start();
  });
});

test('web3.js gets a backlog whole', async (t) => {
  const web3 = new Web3(url);
  t.after(() => web3.provider.disconnect());
  const { subscriptionManager } = web3;
  await web3.eth.getChainId();
  await expectBacklog((deliver) => {
    const subscription = new Web3Receipts(filter, { subscriptionManager });
    subscription.on('data', deliver);
    return subscriptionManager.addSubscription(subscription);
  });
});

test("viem's keep-alive, whose id is null, is answered", async (t) => {
  const rpc = await createPublicClient({ transport: webSocket(url, { keepAlive: { interval: 20 } }) }).transport.getRpcClient();
  t.after(() => rpc.close());
  const { data } = await new Promise((resolve) => rpc.socket.addEventListener('message', resolve));
  assert.deepEqual(JSON.parse(data), { jsonrpc: '2.0', id: null, result: '1337' });
});

test('ethers batches our methods with those of the node', async (t) => {
  const provider = new JsonRpcProvider(`http://${addr}`, 1337, { staticNetwork: true });
  t.after(() => provider.destroy());
  const sizes = [];
  await provider.on('debug', ({ action, payload }) => action === 'sendRpcPayload' && sizes.push(payload.length));
  const [id, number, status] = await Promise.all([
    provider.send('eth_newTransactionReceiptFilter', [filter]),
    provider.send('eth_blockNumber', []),
    provider.send('ethpush_status', []),
  ]);
  assert.deepEqual([sizes, Number(number), Number(status.head)], [[3], Number(block), Number(block)]);
  assert.deepEqual((await provider.send('eth_getFilterChanges', [id])).map((receipt) => receipt.transactionHash), hashes);
});

// It strips leading zeros, which one in sixteen random IDs would have.
test("web3.js' own filter methods work with every ID", async () => {
  const web3 = new Web3(`http://${addr}`);
  for (let i = 0; i < 100; i++) {
    const id = await web3.requestManager.send({ method: 'eth_newTransactionReceiptFilter', params: [filter] });
    assert.equal(await web3.eth.uninstallFilter(id), true, id);
  }
});

// The docs warn of this, and should stop when it changes.
test('the receipt formatters of ethers and web3.js drop `removed`', async (t) => {
  const provider = new JsonRpcProvider(`http://${addr}`, 1337, { staticNetwork: true });
  t.after(() => provider.destroy());
  const raw = { ...(await provider.send('eth_getTransactionReceipt', [hashes[0]])), removed: true };
  const viaEthers = provider._wrapTransactionReceipt(raw, await provider.getNetwork());
  const viaWeb3 = await new Web3({ request: async ({ id }) => ({ jsonrpc: '2.0', id, result: raw }) }).eth.getTransactionReceipt(hashes[0]);
  assert.deepEqual([viaEthers.hash, viaEthers.removed, viaWeb3.transactionHash, viaWeb3.removed], [hashes[0], undefined, hashes[0], undefined]);
});
