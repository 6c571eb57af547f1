// What the browser tests share.
import assert from 'node:assert/strict';

import { chromium } from 'playwright-core';
import { createWalletClient, http, publicActions } from 'viem';
import { mnemonicToAccount } from 'viem/accounts';
import { localhost } from 'viem/chains';

export const [executablePath, addr, ...rest] = process.argv.slice(2);

export const wallet = createWalletClient({
  account: mnemonicToAccount('test test test test test test test test test test test junk'),
  chain: localhost,
  transport: http(`http://${addr}`),
  pollingInterval: 50,
}).extend(publicActions);

/** Runs `use` on a new page, and fails if that page logs an error that isn't expected. */
export async function withPage({ expectedErrors, ...options }, use) {
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  try {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(60_000);
    const errors = [];
    // /readyz says 503 whenever the server is behind, as on a busy machine.
    const expected = (message) => message.location().url.endsWith('/readyz') || expectedErrors?.test(message.text());
    page.on('console', (message) => message.type() === 'error' && !expected(message) && errors.push(message.text()));
    page.on('pageerror', (error) => errors.push(error.stack));
    await use(page).catch(async (error) => {
      console.error(`The page says:\n${(await page.innerText('body')).slice(0, 3000)}`, errors);
      throw error;
    });
    assert.deepEqual(errors, []);
  } finally {
    await browser.close();
  }
}
