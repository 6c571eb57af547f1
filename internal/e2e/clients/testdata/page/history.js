// All that has happened to an address can be reached, however much it is and whenever the page was opened.
import assert from 'node:assert/strict';

import { formatEther, parseEther } from 'viem';

import { wallet, withPage } from '../chromium.js';
import { blockOf, deploy, dev, eventually, open, pay, payer, sentences, settled, shows, showsTheNodesBalance, stranger } from './visit.js';

const me = stranger(0xa1);
const received = (ether) => `Received ${ether} ETH from ${payer}`;
/** What the page should say, newest first. */
const want = [];

async function payInOneBlock(count) {
  const nonce = await wallet.getTransactionCount(wallet.account);
  const fees = { gas: 21000n, maxFeePerGas: 10n ** 11n, maxPriorityFeePerGas: 10n ** 9n };
  const send = (i) => wallet.sendTransaction({ to: me, value: BigInt(i + 1), nonce: nonce + i, ...fees });
  // The gap in the nonces holds them all back until the first is sent.
  const last = await send(count - 1);
  for (let i = count - 2; i >= 0; i--) await send(i);
  await wallet.waitForTransactionReceipt({ hash: last });
  for (let i = 0; i < count; i++) want.unshift(received(formatEther(BigInt(i + 1))));
}

await withPage({}, async (page) => {
  // A payment from long before the page was opened, with its time.
  const first = await pay(me, '1.5');
  want.push(received('1.5'));
  await dev('dev_mine', 200);
  await open(page, `watch=${me}`);
  await eventually(() => sentences(page), want);
  await shows(page, '#earlier-text', 'Searched back to the start of the chain');
  const { timestamp } = await wallet.getBlock({ blockHash: first.blockHash });
  assert.equal(await blockOf(page, first).locator('time').getAttribute('datetime'), new Date(1000 * Number(timestamp)).toISOString());
  await showsTheNodesBalance(page, me);
  await shows(page, '#chart-note', '+1.5 ETH since #0');

  // None is let go as more arrive.
  for (let i = 1; i <= 45; i++) {
    await pay(me, String(i));
    want.unshift(received(i));
  }
  await eventually(() => sentences(page), want);
  await showsTheNodesBalance(page, me);

  // A full block.
  await payInOneBlock(60);
  await shows(page, '#earlier-text', '6 more came before these');
  await page.getByRole('button', { name: 'Show more' }).click();
  await eventually(() => sentences(page), want);

  // A new page shows the recent ones, and goes back for the rest.
  await open(page, `watch=${me}`);
  await settled(page);
  const recent = await sentences(page);
  assert(recent.length >= 25 && recent.length < want.length, `it found ${recent.length} at first`);
  await showsTheNodesBalance(page, me);
  while (await page.locator('#earlier-button').isVisible()) {
    const before = await page.textContent('#earlier-text');
    await page.click('#earlier-button');
    await page.locator('#earlier-text', { hasNotText: new RegExp(`${before}|Searching`) }).waitFor();
  }
  await eventually(() => sentences(page), want);

  // A full transaction.
  const payouts = await deploy('Payouts');
  const batch = await payouts.call('payEach', [Array(25).fill(me), parseEther('1')], parseEther('25'));
  await blockOf(page, batch).getByRole('button', { name: '19 more' }).click();
  await eventually(() => blockOf(page, batch).locator('.sentence').count(), 25);
  await showsTheNodesBalance(page, me);

  // A payment that a re-org undoes is struck through, and leaves the balance.
  const undone = await pay(me, '7');
  await blockOf(page, undone).waitFor();
  await dev('dev_reorg', 1, { drop: true });
  await blockOf(page, undone).getByText('Undone by a re-org').waitFor();
  await eventually(() => blockOf(page, undone).locator('.words').evaluate((node) => globalThis.getComputedStyle(node).textDecorationLine), 'line-through');
  await showsTheNodesBalance(page, me);

  // A paused feed holds still.
  await page.getByRole('button', { name: 'Pause' }).click();
  const later = await pay(me, '8');
  await showsTheNodesBalance(page, me);
  assert.equal(await blockOf(page, later).count(), 0);
  await page.getByRole('button', { name: 'Resume' }).click();
  await blockOf(page, later).waitFor();
});
