// The actions on lists, against `ethpush dev`.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { ethpushActions } from 'ethpush';
import { createClient, custom, fallback, http, toHex, webSocket } from 'viem';

const [addr, deadAddr] = process.argv.slice(2);
const connect = (transport) => createClient({ transport }).extend(ethpushActions);
const all = Array.from({ length: 100_001 }, (_, i) => toHex(i + 1, { size: 20 }));

async function members(list) {
  const addresses = [];
  for await (const address of list) addresses.push(address);
  return addresses;
}

for (const [kind, transport] of [['WebSocket', webSocket(`ws://${addr}`)], ['HTTP', http(`http://${addr}`)]]) {
  const client = connect(transport);
  after(async () => (await client.transport.getRpcClient?.())?.close());

  test(`${kind}: a list is edited, read and deleted`, async () => {
    const name = 'deposits';
    assert.deepEqual(await client.addToList({ name, addresses: [] }), { size: 0, changed: 0 });
    assert.deepEqual(await members(client.getList({ name })), []);
    await assert.rejects(client.addToList({ name, addresses: all }), RangeError);
    assert.deepEqual(await client.addToList({ name, addresses: all.slice(1).reverse() }), { size: 100_000, changed: 100_000 });
    assert.deepEqual(await client.removeFromList({ name, addresses: all.slice(0, 3) }), { size: 99_998, changed: 2 });
    assert.deepEqual(await client.getLists(), [{ name, size: 99_998 }]);
    assert((await members(client.getList({ name }))).join() === all.slice(3).join(), 'the list has other addresses');
    await client.deleteList({ name });
    await assert.rejects(members(client.getList({ name })), { name: 'EthpushError', code: -32000, message: /^list not found/ });
  });
}

test('an edit goes on after a failure, but not after a refusal', async () => {
  const edit = (code) => {
    const failing = custom({ request: () => Promise.reject(Object.assign(new Error('no'), { code })) });
    return connect(fallback([http(`http://${deadAddr}`), failing, http(`http://${addr}`)])).addToList({ name: 'mine', addresses: [all[0]] });
  };
  for (const code of [-32602, -32601, -32005, -32000]) await assert.rejects(edit(code), { name: 'EthpushError', code });
  assert.deepEqual(await edit(-32603), { size: 1, changed: 1 });
});
