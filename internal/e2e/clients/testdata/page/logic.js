// The parts of the page that need no browser.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';

import * as viem from 'viem';

import { Socket } from '../../../../../sdk/js/src/core/socket.js';
import { Activity } from '../../../../../web/assets/activity.js';
import { balancePoints } from '../../../../../web/assets/chart.js';
import { fromFragment, parseAddresses, stillMatches, toFragment, toRequests } from '../../../../../web/assets/filter.js';
import { Book, splitDecimal } from '../../../../../web/assets/format.js';
import { History } from '../../../../../web/assets/history.js';
import { keccak256 } from '../../../../../web/assets/keccak.js';
import { transferSentence } from '../../../../../web/assets/sentences.js';
import { slotPath } from '../../../../../web/assets/slot.js';
import { parseDecimals, parseSymbol } from '../../../../../web/assets/symbol.js';

const alice = '0x14dc79964da2c08b23698b3d3cc7ca32193d9955';

const update = (blockNumber, previous, balanceUpdate, more = {}) => (
  { blockHash: `0x${blockNumber}`, blockNumber, cause: 'withdrawal', address: alice, previous, balanceUpdate, removed: false, ...more });

test('keccak256 agrees with viem at every length of a preimage', () => {
  for (let length = 0, hex = ''; length <= 256; hex += (length++ | 256).toString(16).slice(1)) {
    assert.equal(keccak256(hex), BigInt(viem.keccak256(`0x${hex}`)));
  }
});

test('slot paths are those of the watcher', () => {
  for (const c of JSON.parse(readFileSync('../../../../cli/watch/testdata/paths.json'))) {
    assert.equal(slotPath(c.slot, c, new Book(new Map([[alice, 'alice']]))), c.path, c.name);
  }
});

test('sentences are those of the watcher', () => {
  const book = new Book(new Map([[alice, 'alice']]));
  const text = (part) => part.symbol ?? part.id ?? (part.address && book.name(part.address))
    ?? ('amount' in Object(part) ? splitDecimal(part.amount, part.decimals).join('').replaceAll(',', '') : part);
  for (const c of JSON.parse(readFileSync('../../../../cli/watch/testdata/sentences.json'))) {
    const token = () => ({ symbol: parseSymbol(c.token.symbol ?? undefined), decimals: parseDecimals(c.token.decimals ?? undefined) });
    const { parts, mark = '' } = transferSentence(c.transfer, c.throughContract, { watched: new Set(c.watched), alone: c.watched.length === 1 && c.watched[0], token });
    assert.deepEqual([parts.map(text).join(''), mark], [c.sentence, c.mark], c.name);
  }
});

test('a symbol may be a megabyte of spaces', () => {
  assert.equal(parseSymbol(viem.encodeAbiParameters([{ type: 'string' }], [` A${' '.repeat(1e6)}B `])), `“A${' '.repeat(11)}…”`);
});

test('an amount is exact, and none but zero reads as zero', () => {
  assert.deepEqual([0n, 1n, 971_512_000_000n, 21_000_147n * 10n ** 6n, 12_345n * 10n ** 17n].map((wei) => splitDecimal(wei, 18).join('|')),
    ['0|', '0.000000000000000001|', '0.000000971|512', '0.0000210|00147', '1,234.5|']);
});

test('a filter survives the URL, and only its bad parts are left out', () => {
  const filter = { watched: [alice, 'list:hot'], all: true, kinds: ['code'], finality: 'safe' };
  assert.deepEqual(fromFragment(toFragment(filter)), { filter, problems: [] });
  const link = fromFragment(`#watch=all,0x12,${alice},list:a/b&watch=list:hot&show=gas,code&finality=safe`);
  assert.deepEqual(link.filter, filter);
  assert.match(link.problems.join(), /2 hex digits.*is not a list.*“gas”/);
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
  const { requests, note } = toRequests(fromFragment(`#watch=${alice}`).filter, { source: 'trace', preimages: false, reason: 'no tracer' });
  const [, selector] = requests.at(-1).params;
  assert(selector.storage && !selector.preKeccak256StorageKey && note.endsWith('no tracer'));
});

test('a block can be abandoned and come back, a removal can be the first word of one, and a late read changes neither', () => {
  const activity = new Activity();
  const state = () => activity.blocks.map((block) => [block.abandoned, [...block.steps.get('withdrawal').changes.values()].map((c) => c.value)]);
  activity.add(update(5, '0x2', '0x1', { removed: true }), 'live');
  activity.add(update(5, '0x1', '0x2'), 'read');
  assert.deepEqual(state(), [[true, ['0x2']]]);
  activity.add(update(5, '0x1', '0x2'), 'live');
  assert.deepEqual(state(), [[false, ['0x2']]]);
});

test('the chart leaves out an abandoned block', () => {
  const activity = new Activity();
  const inTransaction = { cause: 'transaction', transactionHash: '0xa', transactionIndex: '0x0' };
  for (const u of [update(7, '0x3', '0x4'), update(7, '0x2', '0x3', inTransaction), update(5, '0x1', '0x2'), update(8, '0x9', '0x4', { removed: true })]) activity.add(u, 'live');
  assert.deepEqual(balancePoints(activity.blocks, alice, 3), [{ block: 2, wei: 1n }, { block: 5, wei: 2n }, { block: 7, wei: 4n }]);
});

test('a slot stays when its holder is still watched, and what a list may have brought goes', () => {
  const [before, after] = [`#watch=${alice},list:hot`, `#watch=${alice}`].map((fragment) => fromFragment(fragment).filter);
  const slotOf = (holder) => ({ field: 'storage', address: viem.zeroAddress, hashedFrom: { preKeccak256StorageKey: [viem.concat([viem.pad(holder), viem.pad('0x06')])] } });
  const slots = [slotOf(alice), slotOf('0xb0b0')];
  assert.deepEqual([slots.map(stillMatches(before, after).change), slots.map(stillMatches(after, before).change)], [[true, false], [true, true]]);
});

/** A chain whose block n has `count(n)` items, and the largest answer that it gave. */
function chainOf(count) {
  const itemsOf = (n) => Array.from({ length: count(n) }, (_, i) => update(n, '0x1', '0x2', { address: `0x${i}` }));
  const chain = {
    itemsOf,
    largest: 0,
    read: async (from, to, limit) => {
      const numbers = Array.from({ length: to + 1 - from }, (_, i) => from + i);
      if (numbers.reduce((sum, n) => sum + count(n), 0) > limit) return undefined;
      const items = numbers.flatMap(itemsOf);
      chain.largest = Math.max(chain.largest, items.length);
      return items;
    },
  };
  return chain;
}

test('searches reach every item, through quiet blocks and crowded ones, and each is bounded', async () => {
  const count = (n) => (n === 40 ? 3000 : n < 60 ? 400 : Number(n % 5000 === 0));
  const [chain, activity] = [chainOf(count), new Activity()];
  const history = new History(activity, chain.read, 50_001);
  while (history.from > 1) {
    const { from } = history;
    const { size } = activity;
    await history.search(() => 1);
    assert(history.from < from && from - history.from <= 20_000 && activity.size - size <= 8000, `one search went from ${from} to ${history.from}`);
  }
  assert.deepEqual([activity.size, chain.largest], [3000 + 58 * 400 + 10, 3000]);
});

test('an abandoned block outlasts a change of filter, and does not stop a later search', async () => {
  const [chain, activity] = [chainOf(() => 1), new Activity()];
  activity.add(update(1000, '0x2', '0x1', { blockHash: '0xabandoned', removed: true }), 'live');
  activity.keep({ change: () => true });
  const history = new History(activity, chain.read, 1001);
  await history.search(() => 1);
  const { from } = history;
  await history.search(() => 1);
  assert(history.from < from && activity.blocks.some((block) => block.abandoned));
});

test('what is kept of an endless stream is bounded, and what was let go can be read again', async () => {
  const [chain, activity] = [chainOf(() => 1000), new Activity()];
  const history = new History(activity, chain.read, 1);
  for (let n = 1; n <= 100; n++) {
    for (const item of chain.itemsOf(n)) activity.add(item, 'live');
    history.trim();
  }
  assert.deepEqual([activity.size, history.from], [20_000, 81]);
  await history.search(() => 1);
  history.trim();
  assert.deepEqual([activity.size, history.from], [25_000, 76]);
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
