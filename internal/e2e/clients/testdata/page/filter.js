// Changing what is watched loses nothing that wasn't meant to go.
import assert from 'node:assert/strict';

import { getAddress } from 'viem';

import { withPage } from '../chromium.js';
import { blockOf, dev, eventually, open, pay, payer, screenshot, sentences, settled, shows, showsTheNodesBalance, stranger, tapSocket } from './visit.js';

const [a, b, c] = [0xaa, 0xbb, 0xcc].map(stranger);

await withPage({ permissions: ['clipboard-read', 'clipboard-write'] }, async (page) => {
  const watching = (...watched) => eventually(() => new URL(page.url()).hash.split('&')[0], `#watch=${watched.join()}`);
  const amounts = (...want) => eventually(() => page.locator('.block:not(.abandoned) .sentence.in .amount').allTextContents(), want);
  const add = async (text) => {
    await page.fill('#address', text);
    await page.keyboard.press('Enter');
  };
  const link = await tapSocket(page);
  const response = await open(page, 'watch=');
  assert.match(response.headers()['content-security-policy'], /^default-src 'none'; script-src 'self';/);

  // Bad input is named, and stays text. A mistyped address is refused, whether it is typed or pasted among others.
  await add('<img/src=x>');
  await shows(page, '#address-error', '“<img/src=x>” is not an address');
  const mistyped = getAddress(payer).replace(/6$/, '9');
  await page.fill('#address', '');
  await page.evaluate((text) => globalThis.navigator.clipboard.writeText(text), `${a}\r\n${mistyped}\n`);
  await page.keyboard.press('ControlOrMeta+V');
  await page.keyboard.press('Enter');
  await shows(page, '#address-error', `“${mistyped}” fails its EIP-55 checksum`);
  await shows(page, '#empty', 'Add an address');

  // In a link, only the bad parts are left out.
  const first = await pay(a, '1');
  await pay(b, '2');
  await open(page, `watch=${mistyped},${a}&finality=soon`);
  await shows(page, '#address-error', new RegExp(`“${mistyped}” fails its EIP-55 checksum.*“soon” is not one of`));
  await amounts('1');

  // What still matches stays in place, and open.
  await blockOf(page, first).getByRole('button', { name: 'Details' }).click();
  await add(` ${b},`);
  await amounts('2', '1');
  await page.getByLabel('Nonces').uncheck();
  await page.goBack();
  await page.goBack();
  await amounts('1');
  await blockOf(page, first).getByText('21,000 gas').waitFor();

  // The same while the link is down. What happened meanwhile arrives once, and what a re-org undid goes.
  await pay(a, '3');
  await amounts('3', '1');
  await link.cut();
  await dev('dev_reorg', 1, { drop: true });
  await pay(a, '4');
  await add(b);
  await pay(b, '5');
  await page.getByLabel('Receipts').uncheck();
  await amounts('3', '1');
  link.restore();
  await amounts('5', '4', '2', '1');
  await showsTheNodesBalance(page, a);
  await link.cut();
  await pay(b, '6');
  await page.getByRole('button', { name: `Stop watching ${a.slice(0, 6)}` }).click();
  await amounts('5', '2');
  link.restore();
  await amounts('6', '5', '2');
  await showsTheNodesBalance(page, b);
  await link.cut();
  await pay(b, '7');
  link.restore();
  await amounts('7', '6', '5', '2');

  // Without transfers, the changes speak for themselves.
  await page.getByLabel('Transfers').uncheck();
  await eventually(() => sentences(page), [7, 6, 5, 2].map((ether) => `Gained ${ether} ETH`));

  // A double click removes one address, though the next moves under the pointer. The whole chain forgets none.
  await open(page, `watch=${a},${b},${c}`);
  await page.getByRole('button', { name: 'Stop watching' }).first().dblclick({ delay: 30 });
  await watching(a, b);
  await page.getByLabel('Whole chain').check();
  await pay(c, '8');
  await shows(page, '.sentence', `sent 8 ETH to ${c}`);
  await shows(page, '.sentence', /^0x000f3df6\w+ changed its slot/); // EIP-4788's system call
  await page.getByLabel('Whole chain').uncheck();
  await watching(a, b);
  await settled(page);
  assert.equal((await sentences(page)).length, 6);

  // Finality on a young chain.
  await page.selectOption('#finality', 'finalized');
  await shows(page, '#waiting', /Waiting for the first finalized block.* \d+ blocks/);
  await page.locator('#balance').waitFor({ state: 'hidden' });
  await amounts();
  await screenshot(page, 'finality');
  await dev('dev_mine', 64 + Number(first.blockNumber) - Number(await dev('eth_blockNumber')));
  await amounts('1');
  await shows(page, '#waiting', `up to its finalized block, #${first.blockNumber}, which is 64 blocks below`);
  await showsTheNodesBalance(page, a, { blockTag: 'finalized' });
});
