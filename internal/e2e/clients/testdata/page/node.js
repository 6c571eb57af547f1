// The node behind `ethpush serve` goes away, and comes back unable to say what one block changed.
import assert from 'node:assert/strict';

import { rest, withPage } from '../chromium.js';
import { ask, eventually, open, screenshot, shows, showsTheNodesBalance, tapSocket } from './visit.js';

const [me] = rest;

await withPage({}, async (page) => {
  const amounts = (...want) => eventually(() => page.locator('.sentence:is(.in, .marked) .amount').allTextContents(), want);
  // It is as if the server had pruned block 1 since it gave its status.
  await tapSocket(page, (text) => text.replace('"oldest":"0x2","head"', '"oldest":"0x1","head"'));
  await open(page, `watch=${me}`);
  await amounts('0.001');
  await shows(page, '#connection', 'Live');
  await shows(page, '#earlier-text', 'Searched back to block #2, the oldest that the server retains');

  await ask('stop the node');
  await shows(page, '#connection', 'Behind');
  await shows(page, '#notices', /not keeping up with its node.* It says: .*upstream/);
  assert.equal(await page.textContent('#lag'), 'unknown');
  await screenshot(page, 'node-away');

  // The token's transfer is in a log, so only the ether is missing.
  await ask('bring it back with a gap');
  await shows(page, '#connection', 'Live');
  await shows(page, '#notices', 'Transfers of ether are missing in block #3');
  await amounts('0.003', '5', '0.001');
  await showsTheNodesBalance(page, me);
  await screenshot(page, 'gap');
});
