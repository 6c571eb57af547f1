// What the page says of each kind of thing, and what can be had from it.
import assert from 'node:assert/strict';

import { encodeAbiParameters, maxUint256, parseEther, toHex } from 'viem';

import { wallet, withPage } from '../chromium.js';
import { blockOf, deploy, eventually, open, pay, payer, screenshot, sentences, settled, shows, showsTheNodesBalance, stranger, tapSocket } from './visit.js';

const me = stranger(0xb2);
const named = (symbol, decimals) => deploy('NamedToken', encodeAbiParameters([{ type: 'string' }], [symbol]), toHex(decimals, { size: 32 }));

await withPage({ permissions: ['clipboard-read', 'clipboard-write'], hasTouch: true, viewport: { width: 1280, height: 1000 } }, async (page) => {
  const usdc = await named('USDC', 6);
  const hostile = await named('<img src=x>\u202e\nand much more', 0);
  const [token, taxed, counterfeit, forwarder, scoreboard, smartWallet] = [
    await deploy('Token'), await deploy('FeeToken'), await deploy('Counterfeit'), await deploy('Forwarder'), await deploy('Scoreboard'), await deploy('SmartWallet')];
  const link = await tapSocket(page);
  await open(page, `watch=${me}`);
  await shows(page, '#empty', 'Nothing so far');
  await showsTheNodesBalance(page, me);

  await taxed.call('mint', [payer, 1000n]);
  await token.call('mint', [smartWallet.address, parseEther('3')]);
  const transfer = `0xa9059cbb${encodeAbiParameters([{ type: 'address' }, { type: 'uint256' }], [me, parseEther('2')]).slice(2)}`;
  await usdc.call('mint', [me, 12_500_000n]);
  await hostile.call('mint', [me, 1n]);
  await smartWallet.call('execute', [token.address, 0n, transfer]);
  await taxed.call('transfer', [me, 100n]);
  await counterfeit.call('transfer', [me, parseEther('5')]);
  await token.call('approve', [me, parseEther('15')]);
  await token.call('approve', [me, maxUint256]);
  await token.call('approve', [me, 0n]);
  await scoreboard.call('award', [me, 3n]);
  const internal = await forwarder.call('pay', [me], parseEther('1234.567890123456789'));
  await eventually(async () => (await sentences(page)).reverse(), [
    `Received 12.5 USDC (${usdc.address}), newly minted`,
    `Received 1 “<img src=x>\ufffd…” (${hostile.address}), newly minted`,
    `Received 2 DEMO (${token.address}) from ${smartWallet.address}, through a contract`,
    `Received 100 units of token ${taxed.address} from ${payer} | the token's balances changed by another amount`,
    `Received 5 DEMO (${counterfeit.address}) from ${payer} | no balance changed in the token: it may be counterfeit`,
    `${payer} allowed ${me} to spend up to 15 DEMO (${token.address})`,
    `${payer} allowed ${me} to spend any amount of DEMO (${token.address})`,
    `${payer} no longer allows ${me} to spend DEMO (${token.address})`,
    `${scoreboard.address} changed a value that it stores for ${me}, from 0 to 3`,
    `Received 1,234.567890123456789 ETH from ${forwarder.address}, through a contract`,
  ]);
  assert.equal(await page.locator('.sentence.in').count(), 4, 'only a payment that can be trusted is green');
  await showsTheNodesBalance(page, me);

  // It opens to its receipt, which doesn't name the address, and to its changes.
  const step = blockOf(page, internal);
  await step.getByRole('button', { name: 'Details' }).click();
  await step.getByText(`${internal.gasUsed.toLocaleString('en')} gas`).waitFor();
  assert.equal(await step.locator('.change').textContent(), `${me}balance0 ETH → 1,234.567890123456789 ETH`);
  await step.getByText('As JSON').click();
  await eventually(async () => JSON.parse(await step.locator('pre').textContent()).receipt.transactionHash, internal.transactionHash);

  // Each value is drawn short, and can be had whole in every way.
  const clipboard = () => page.evaluate(() => globalThis.navigator.clipboard.readText());
  const ways = {
    click: (value) => value.click(),
    tap: (value) => value.tap(),
    enter: (value) => value.press('Enter'),
    copy: (value) => value.press('ControlOrMeta+C'),
    select: async (value) => {
      await value.selectText();
      await page.keyboard.press('ControlOrMeta+C');
    },
  };
  for (const whole of [internal.transactionHash, forwarder.address, '1234.567890123456789']) {
    const value = step.locator(`.value[title="${whole}"]`).first();
    assert((await value.boundingBox()).width < 140, `${whole} is drawn short`);
    for (const [way, use] of Object.entries(ways)) {
      await page.evaluate(() => globalThis.navigator.clipboard.writeText('').then(() => globalThis.getSelection().empty()));
      await use(value);
      await eventually(async () => [way, (await clipboard()).replace(',', '')], [way, whole]);
    }
  }
  await step.locator('.sentence .amount').focus();
  await page.keyboard.press('Tab');
  await shows(page, '#whole-text', forwarder.address);
  await page.keyboard.press('ControlOrMeta+C'); // the amount is still selected
  await eventually(clipboard, forwarder.address);
  await screenshot(page, 'words');

  // The requests to copy are the ones that were sent.
  const copied = [];
  for (const copy of await page.locator('#requests').getByRole('button', { name: /^Cop/ }).all()) {
    await copy.click();
    await copy.getByText('Copied').waitFor();
    copied.push(JSON.parse(await clipboard()).params);
  }
  assert.deepEqual(copied, link.sent.filter(({ method }) => method === 'eth_subscribe').map(({ params }) => params));

  // A contract's own slots.
  await open(page, `watch=${scoreboard.address}&show=storage`);
  await eventually(() => sentences(page), [`Changed its slot 0[${me}] from 0 to 3`]);

  // What a sender pays, with the fee that the node charged.
  const sent = await pay(me, '1');
  await open(page, `watch=${payer}`);
  await settled(page);
  const fee = await blockOf(page, sent).locator('.cost .amount').getAttribute('title');
  assert.equal(parseEther(fee), sent.gasUsed * sent.effectiveGasPrice);
  assert.equal((await sentences(page))[0], `Sent 1 ETH to ${me}`);
  await showsTheNodesBalance(page, wallet.account.address);
});
