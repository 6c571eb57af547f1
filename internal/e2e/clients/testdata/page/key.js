// A server with API keys: the page asks for one, keeps it out of links, and shows what a key that may manage has.
import assert from 'node:assert/strict';

import { createWalletClient, http, parseEther } from 'viem';

import { addr, rest, wallet, withPage } from '../chromium.js';
import { ask, eventually, open, payer, screenshot, sentences, shows, stranger } from './visit.js';

const [plain, manager, deadReceiver] = rest;
const me = stranger(0xc3);
const client = createWalletClient({ account: wallet.account, chain: wallet.chain, transport: http(`http://${addr}/${manager}`) });
const pay = (ether) => client.sendTransaction({ to: me, value: parseEther(ether) });

await withPage({ viewport: { width: 1280, height: 900 }, expectedErrors: /401|HTTP Authentication failed/ }, async (page) => {
  const enter = async (key) => {
    await page.getByLabel('API key').fill(key);
    await page.keyboard.press('Enter');
  };
  const received = (...ethers) => eventually(() => sentences(page), ethers.map((ether) => `Received ${ether} ETH from ${payer}`));
  const link = `http://${addr}/#watch=${me}`;
  await pay('1');

  // No key, a wrong key in the path, and a wrong one in the form.
  await open(page, `watch=${me}`, 'wrong');
  await shows(page, '#key-problem', 'doesn’t know that API key');
  assert.equal((await open(page, `watch=${me}`)).status(), 401);
  await shows(page, '#key-problem', 'needs an API key');
  await screenshot(page, 'key');
  await enter('not a/key?');
  await shows(page, '#key-problem', 'doesn’t know that API key');
  await enter(` ${plain} `);
  await received(1);
  assert.equal(page.url(), link);

  // A key in the path leaves the address bar, and outlasts a reload.
  for (const path of [plain, `${plain}/`]) {
    await page.evaluate(() => globalThis.sessionStorage.clear());
    await open(page, `watch=${me}`, path);
    await received(1);
    assert.equal(page.url(), link);
  }
  await page.reload();
  await received(1);
  assert.equal(await page.locator('#lists:visible, #webhooks:visible').count(), 0);

  // A key is revoked. With another, the page goes on from where it was.
  await ask('revoke the plain key');
  await shows(page, '#key-problem', 'no longer accepts your API key');
  await pay('2');
  await client.request({ method: 'ethpush_addToList', params: ['deposits', [me, stranger(1)]] });
  await client.request({ method: 'ethpush_createWebhook', params: [{ url: deadReceiver, request: ['transfers', { fromBlock: 'earliest' }] }] });
  await enter(manager);
  await received(2, 1);

  // Its lists and webhooks.
  await shows(page, '#lists', 'deposits2 addresses');
  await shows(page, '#webhooks .badge', 'retrying');
  const [{ lastError }] = await client.request({ method: 'ethpush_getWebhooks', params: [] });
  await shows(page, '#webhooks .error', lastError);
  await page.getByRole('button', { name: 'Stop watching' }).click();
  await page.getByRole('button', { name: 'Watch the list deposits' }).click();
  await pay('3');
  await eventually(() => sentences(page), [3, 2, 1].map((ether) => `${payer} sent ${ether} ETH to ${me}`));
  await screenshot(page, 'managed');
  await client.request({ method: 'ethpush_deleteList', params: ['deposits'] });
  await shows(page, '#notices', /^Transfers, Receipts, Account updates stopped: list not found/);
});
