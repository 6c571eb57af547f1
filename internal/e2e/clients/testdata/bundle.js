// Bundles the installed package for a browser, and runs it from another origin.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';

import { build } from 'esbuild';

import { addr, rest, wallet, withPage } from './chromium.js';

const { outputFiles } = await build({ entryPoints: [`${rest[0]}/browser.js`], bundle: true, write: false, platform: 'browser' });
const site = createServer((_, response) => response.setHeader('Content-Type', 'text/html').end('<p>A wallet')).listen(0, '127.0.0.1').unref();
await once(site, 'listening');

const to = '0x00000000000000000000000000000000000a11ce';
await wallet.sendTransaction({ to, value: 7n });
await withPage({}, async (page) => {
  await page.goto(`http://127.0.0.1:${site.address().port}`);
  await page.addScriptTag({ content: outputFiles[0].text });
  for (const url of [`ws://${addr}`, `http://${addr}`]) {
    assert.equal(await page.evaluate((args) => globalThis.firstBalance(...args), [url, to]), '7');
  }
});
