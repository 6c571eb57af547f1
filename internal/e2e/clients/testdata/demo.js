// The demo's page on a phone in the dark: it starts by itself, and nothing sticks out.
import assert from 'node:assert/strict';

import { addr, withPage } from './chromium.js';

await withPage({ viewport: { width: 360, height: 740 }, colorScheme: 'dark', isMobile: true }, async (page) => {
  await page.goto(`http://${addr}`);
  await page.getByRole('button', { name: 'alice', pressed: true }).waitFor();
  await page.getByText(/^slot \d+\[alice\]/).first().waitFor();
  assert.equal(await page.evaluate(() => globalThis.document.documentElement.scrollWidth), 360);

  await page.getByRole('button', { name: 'bob' }).click();
  await page.locator('#chart-address option', { hasText: 'bob' }).waitFor({ state: 'attached' });
  await page.goBack();
  await page.getByRole('button', { name: 'bob', pressed: false }).waitFor();
});
