// The parts of the page that need no browser.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';

import * as viem from 'viem';

import { Socket } from '../../../../sdk/js/src/core/socket.js';
import { Activity } from '../../../../web/assets/activity.js';
import { Series } from '../../../../web/assets/chart.js';
import { fromFragment, parseAddresses, toFragment, toRequests } from '../../../../web/assets/filter.js';
import { Book, ether } from '../../../../web/assets/format.js';
import { keccak256 } from '../../../../web/assets/keccak.js';
import { slotPath } from '../../../../web/assets/slot.js';

const alice = '0x14dc79964da2c08b23698b3d3cc7ca32193d9955';

const update = (blockNumber, previous, balanceUpdate, more = {}) => (
  { blockHash: `0x${blockNumber}`, blockNumber, cause: 'withdrawal', address: alice, previous, balanceUpdate, removed: false, ...more });

test('keccak256 agrees with viem at every length of a preimage', () => {
  for (let length = 0, hex = ''; length <= 256; hex += (length++ | 256).toString(16).slice(1)) {
    assert.equal(keccak256(hex), BigInt(viem.keccak256(`0x${hex}`)));
  }
});

test('slot paths are those of the watcher', () => {
  for (const c of JSON.parse(readFileSync('../../../cli/watch/testdata/paths.json'))) {
    assert.equal(slotPath(c.slot, c, new Book(new Map([[alice, 'alice']]))), c.path, c.name);
  }
});

test('no amount but zero reads as zero', () => {
  assert.deepEqual([0n, 1n, 971_500_000_000n, 21_000_147n * 10n ** 6n, 12_345n * 10n ** 17n].map((wei) => ether(wei)),
    ['0 ETH', '1 wei', '971.5 gwei', '0.000021 ETH', '1,234.5 ETH']);
});

test('a filter survives the URL, and a bad one is named', () => {
  const filter = { addresses: [alice], all: false, kinds: ['code'], finality: 'safe' };
  assert.deepEqual(fromFragment(toFragment(filter)), filter);
  assert.throws(() => fromFragment('#watch=0x12'), /2 hex digits/);
  assert.throws(() => fromFragment('#show=gas'), /gas/);
});

test('a link may name addresses more than once', () => {
  assert.deepEqual(fromFragment(`#watch=${alice}&watch=${viem.zeroAddress}`).addresses, [alice, viem.zeroAddress]);
});

test('mixed case must have the checksum that viem gives', () => {
  for (let i = 0; i < 100; i++) {
    const lower = viem.keccak256(viem.toHex(i)).slice(0, 42);
    const mixed = viem.getAddress(lower);
    for (const text of [lower, lower.toUpperCase(), mixed, mixed.slice(2)]) assert.deepEqual(parseAddresses(text), [lower]);
    const flipped = mixed.replace(/[a-f]/i, (letter) => (letter < 'a' ? letter.toLowerCase() : letter.toUpperCase()));
    assert.throws(() => parseAddresses(flipped), /checksum/);
  }
});

test('the page asks only for what the server has, and says so', () => {
  const filter = fromFragment(`#watch=${alice}`);
  const traced = toRequests(filter, { source: 'trace', preimages: false, reason: 'no tracer' });
  assert(traced.updates[1].balance && !traced.updates[1].preKeccak256StorageKey && traced.note.endsWith('no tracer'));
  const off = toRequests(filter, { source: 'off', preimages: false, reason: 'turned off' });
  assert(off.receipts && !off.updates && off.note.endsWith('turned off'));
});

test('a block can be abandoned and come back, and a removal can be the first word of one', () => {
  const activity = new Activity();
  const state = () => activity.blocks.map((block) => [block.removedBy.size, [...block.steps.kept.get('withdrawal').changes.kept.values()].map((c) => c.value)]);
  activity.addUpdate(update(5, '0x2', '0x1', { removed: true }));
  assert.deepEqual(state(), [[1, ['0x2']]]);
  activity.addUpdate(update(5, '0x1', '0x2'));
  assert.deepEqual(state(), [[0, ['0x2']]]);
});

test('what is kept of an endless stream is bounded', () => {
  const activity = new Activity();
  for (let i = 0; i < 100_000; i++) {
    activity.addUpdate(update(Math.floor(i / 1000), '0x1', '0x2', { cause: 'transaction', transactionHash: `0x${i % 50}`, address: `0x${i}` }));
  }
  const rows = activity.blocks.flatMap((block) => [...block.steps.kept.values()]).flatMap((step) => [...step.changes.kept]);
  assert.deepEqual([activity.blocks[0].number, rows.length], [99, 40 * 20 * 10]);
});

test('the chart takes back an abandoned block', () => {
  const series = new Series();
  for (const u of [update(5, '0x1', '0x2'), update(7, '0x2', '0x3'), update(7, '0x3', '0x4')]) series.add(u);
  for (const u of [update(7, '0x4', '0x3'), update(7, '0x3', '0x2')]) series.add({ ...u, removed: true });
  assert.deepEqual(series.points.map(({ wei }) => wei), [1n, 2n, 2n]);
});

/** A Socket whose server is the test. */
function fakeSocket(t) {
  const sent = [];
  const ws = { send: (text) => sent.push(JSON.parse(text)), close() {} };
  const socket = new Socket(ws, { silenceTimeout: 60_000, maxBacklog: Infinity });
  t.after(() => socket.close());
  ws.onopen();
  const receive = (envelope) => ws.onmessage({ data: JSON.stringify(envelope) });
  const subscribe = (id, signal) => {
    const subscribing = socket.subscribe(['accountUpdate', {}], signal);
    receive({ id: sent.at(-1).id, result: id });
    return subscribing;
  };
  return { socket, ws, sent, receive, subscribe };
}

test('of the subscriptions on a socket, each gets its own messages, and only one the error that names it', async (t) => {
  const { ws, receive, subscribe } = fakeSocket(t);
  const subscribing = [subscribe('0xa'), subscribe('0xb')];
  for (const subscription of ['0xb', '0xa']) receive({ params: { subscription, result: { cursor: subscription } } });
  ws.onclose({ code: 4000, reason: '-32002 0xb: a gap' });
  const [a, b] = await Promise.all(subscribing);
  assert.deepEqual([await a.next(), await b.next()], [{ cursor: '0xa' }, { cursor: '0xb' }]);
  await assert.rejects(a.next(), { name: 'ConnectionError', ended: undefined });
  await assert.rejects(b.next(), ({ ended }) => ended.code === -32002);
});

test('a stopped subscription is unsubscribed once, even if it was stopped before the reply', async (t) => {
  const { sent, subscribe } = fakeSocket(t);
  const stop = new AbortController();
  const subscriptions = [await subscribe('0xa', stop.signal), await subscribe('0xb', AbortSignal.abort())];
  stop.abort();
  const unsubscribed = () => sent.filter(({ method }) => method === 'eth_unsubscribe').map(({ params }) => params[0]);
  assert.deepEqual(unsubscribed(), ['0xb', '0xa']);
  for (const subscription of subscriptions) {
    assert.equal(await subscription.next(), undefined);
    subscription.close();
  }
  assert.deepEqual(unsubscribed(), ['0xb', '0xa']);
});

test('an error with no ID fails the call that waits', async (t) => {
  const { socket, receive } = fakeSocket(t);
  const calling = socket.call('ethpush_status', []);
  receive({ id: null, error: { code: -32005, message: 'too many requests' } });
  socket.close();
  await assert.rejects(calling, { name: 'EthpushError', code: -32005 });
});
