// `ethpush dev` is started again under an open page, with a chain that is shorter, and then with one that is longer.
import { withPage } from '../chromium.js';
import { ask, dev, eventually, open, pay, payer, screenshot, sentences, shows, showsTheNodesBalance, stranger, tapSocket } from './visit.js';

const me = stranger(0xd4);

await withPage({ expectedErrors: /ERR_|WebSocket/ }, async (page) => {
  const link = await tapSocket(page);
  await open(page, `watch=${me}`);
  await dev('dev_mine', 20);
  await pay(me, '1');
  await shows(page, '#head', '#21');
  for (const [ether, blocks] of [['2', 1], ['3', 30]]) {
    await shows(page, '.sentence', 'Received');
    await link.cut();
    await ask('restart');
    await pay(me, ether);
    await dev('dev_mine', blocks);
    link.restore();
    await shows(page, '#notices', 'The page has started over');
    await eventually(() => sentences(page), [`Received ${ether} ETH from ${payer}`]);
    await showsTheNodesBalance(page, me);
    await screenshot(page, 'restart');
    await page.getByRole('button', { name: 'Dismiss' }).click();
    await page.locator('#notices').waitFor({ state: 'hidden' });
  }
});
