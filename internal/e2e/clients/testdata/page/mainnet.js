// The whole of a real block: every transaction can be reached, and has words.
import assert from 'node:assert/strict';

import { rest, withPage } from '../chromium.js';
import { open, screenshot, settled, shows } from './visit.js';

const [transactions] = rest;

await withPage({ viewport: { width: 1280, height: 1400 } }, async (page) => {
  await open(page, 'watch=all');
  await shows(page, '#earlier-text', /Searched back|more came before/);
  while (await page.locator('#earlier-button').isVisible()) await page.locator('#earlier-button').dispatchEvent('click');
  await settled(page);
  await screenshot(page, 'mainnet');
  assert.equal(await page.locator('.step:has(.sentence)').count(), Number(transactions) + 1, 'the transactions and the withdrawals');
  assert.doesNotMatch(await page.textContent('#feed'), /undefined|NaN|null|\[object/);
});
