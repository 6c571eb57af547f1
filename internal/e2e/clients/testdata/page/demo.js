// The demo's page starts by itself, and has words for all that the demo does. On a phone the activity comes first.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';

import { addr, withPage } from '../chromium.js';
import { dev, eventually, open, screenshot, shows, stranger } from './visit.js';

const alice = '0x14dc79964da2c08b23698b3d3cc7ca32193d9955';
const phone = { width: 360, height: 740 };

/** WCAG's ratio between each text and its card. */
const lowestContrast = (page) => page.locator('.block:not(.abandoned) :is(.words, .amount, time)').evaluateAll((nodes) => {
  const luminance = (colour) => colour.match(/\d+/g).slice(0, 3).map((n) => ((n / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, channel, i) => sum + channel * [0.2126, 0.7152, 0.0722][i], 0.05);
  const { getComputedStyle } = globalThis;
  const ratios = nodes.map((node) => luminance(getComputedStyle(node).color) / luminance(getComputedStyle(node.closest('.block')).backgroundColor));
  return ratios.map((ratio) => Math.max(ratio, 1 / ratio)).reduce((a, b) => Math.min(a, b));
});

await withPage({ viewport: { width: 1280, height: 880 }, deviceScaleFactor: 1.5 }, async (page) => {
  const receiver = createServer((_, reply) => reply.end()).listen(0, '127.0.0.1').unref();
  await once(receiver, 'listening');
  await dev('ethpush_addToList', 'deposits', [alice, stranger(1), stranger(2)]);
  await dev('ethpush_createWebhook', { url: `http://127.0.0.1:${receiver.address().port}/deposits`, request: ['transfers', { addresses: ['list:deposits'] }] });
  await page.goto(`http://${addr}`);
  await shows(page, '#lists', '3 addresses');
  await shows(page, '#webhooks', 'active');
  for (const sentence of [
    /^Received [\d.]+ ETH from forwarder \(\w+\), through a contract$/,
    /^Allowed bob \(\w+\) to spend up to \d+ DEMO \(0x\w{40}\)$/,
    /^scoreboard \(\w+\) changed a value that it stores for alice \(\w+\), from \d+ to \d+$/,
    /^Received [\d.]+ ETH, withdrawn from validator \d+$/,
    /^Sent a transaction to token \(\w+\), which failed$/,
    /^Received NFT #\d+ of /,
    /^Sent [\d.]+ ETH to bob/,
  ]) await shows(page, '.words', sentence);
  await shows(page, '.sentence.marked', 'may be counterfeit');
  await page.locator('.step', { hasText: 'from sweeper' }).getByRole('button', { name: 'Details' }).first().dispatchEvent('click');
  await shows(page, '.receipt', 'Succeeded');
  for (const colorScheme of ['light', 'dark']) {
    await page.emulateMedia({ colorScheme });
    await eventually(async () => Math.min(await lowestContrast(page), 4.5), 4.5);
    await screenshot(page, `demo-${colorScheme}`);
  }
  receiver.close().closeAllConnections();
});

await withPage({ viewport: phone, isMobile: true, hasTouch: true, deviceScaleFactor: 1.5 }, async (page) => {
  const fits = async () => assert.equal(await page.evaluate(() => globalThis.document.documentElement.scrollWidth), phone.width);
  const crowd = Array.from({ length: 299 }, (_, i) => stranger(0x1000 + i));
  for (const [colorScheme, watched] of [['light', [alice]], ['dark', [alice, ...crowd]]]) {
    await page.emulateMedia({ colorScheme });
    await open(page, `watch=${watched.join()}`);
    await shows(page, '.words', 'Allowed');
    await page.locator('#balance').waitFor();
    await page.getByRole('button', { name: 'Pause' }).tap();
    await eventually(async () => {
      const { y, height } = await page.locator('.sentence').first().boundingBox();
      return Math.max(y + height, phone.height);
    }, phone.height);
    await screenshot(page, `phone-${colorScheme}`);
    for (const toggle of await page.getByRole('button', { name: 'Details' }).all()) await toggle.dispatchEvent('click');
    await fits();
  }

  // The rest is a tap away.
  await page.getByRole('button', { name: '296 more' }).tap();
  assert.equal(await page.getByRole('button', { name: 'Stop watching' }).count(), 104);
  await page.getByRole('button', { name: 'More', exact: true }).tap();
  await page.getByLabel('Storage').waitFor();
  await page.getByText('Account updates').tap();
  await fits();
});
