// A visit to the page of `ethpush dev`.
import assert from 'node:assert/strict';

import { parseAbi, parseEther } from 'viem';

import { addr, rest, wallet, withPage } from './chromium.js';

const me = '0x70997970C51812dc3A010C7d01b50e0d17dc79C8';
const mined = async (sending) => wallet.waitForTransactionReceipt({ hash: await sending });
const pay = (ether) => mined(wallet.sendTransaction({ to: me, value: parseEther(ether) }));

await withPage({ permissions: ['clipboard-read', 'clipboard-write'] }, async (page) => {
  const block = ({ blockHash }, state = '') => page.locator(`.block${state}[data-hash="${blockHash}"]`);
  const shows = (selector, text) => page.locator(selector).getByText(text).first().waitFor();
  const response = await page.goto(`http://${addr}/#watch=`);
  assert.match(response.headers()['content-security-policy'], /^default-src 'none'; script-src 'self';/);
  await shows('#source', 'replay');

  // Bad input is named, and stays text.
  await page.fill('#address', '<img/src=x>');
  await page.keyboard.press('Enter');
  await shows('#address-error', '“<img/src=x>” is not an address');

  // A mistyped address is refused, whether it is typed, pasted among others or in a link.
  const mistyped = `${me.slice(0, -1)}9`;
  const refused = async () => {
    await shows('#address-error', `“${mistyped}” fails its EIP-55 checksum`);
    await shows('#empty', 'Add an address');
  };
  await page.fill('#address', mistyped);
  await page.keyboard.press('Enter');
  await refused();
  await page.fill('#address', '');
  await page.evaluate((text) => globalThis.navigator.clipboard.writeText(text), `${me}\r\n${mistyped}\n`);
  await page.keyboard.press('ControlOrMeta+V');
  await page.keyboard.press('Enter');
  await refused();
  await page.fill('#address', '');
  await page.goto(`http://${addr}/#watch=${mistyped}`);
  await refused();

  // A transfer arrives.
  await page.fill('#address', ` ${me},`);
  await page.keyboard.press('Enter');
  await shows('#empty', 'Listening');
  await shows('#chart-value', '10,000 ETH');
  const first = await pay('1.5');
  await block(first).getByText('+1.5 ETH').waitFor();
  await block(first).getByText('21,000 gas').waitFor();
  await shows('#chart-value', '10,001.5 ETH');
  await shows('#head', '#1');

  // A re-org strikes it through, and it comes again in another block.
  await wallet.request({ method: 'dev_reorg', params: [1] });
  // Each stream's removal redraws the block, and a node that has been replaced has no style. So wait for both.
  await shows('.block:not(.abandoned)', '+1.5 ETH');
  await shows('.block:not(.abandoned)', '21,000 gas');
  const struck = block(first, '.abandoned').getByText('+1.5 ETH');
  assert.equal(await struck.evaluate((node) => globalThis.getComputedStyle(node).textDecorationLine), 'line-through');

  // A slot is shown by its mapping path.
  const { contractAddress: address } = await mined(wallet.deployContract({ abi: [], bytecode: rest[0] }));
  const mint = await mined(wallet.writeContract({ address, abi: parseAbi(['function mint(address, uint256)']), functionName: 'mint', args: [me, 250n] }));
  await block(mint).getByText('slot 0[account 1]').waitFor();

  // The chart goes on through blocks that bring nothing, and so no marker.
  await wallet.request({ method: 'dev_mine', params: [] });
  await page.locator('#chart-last').getByText(`#${mint.blockNumber + 1n}`).waitFor({ timeout: 30_000 });

  // The filter is in the URL. From here on the test can cut the page's link.
  let link;
  let cut = false;
  const sent = [];
  await page.routeWebSocket(/./, (socket) => {
    if (cut) return socket.close();
    link = socket;
    const server = socket.connectToServer();
    socket.onMessage((message) => {
      sent.push(JSON.parse(message));
      server.send(message);
    });
  });
  assert.equal(new URL(page.url()).hash, `#watch=${me.toLowerCase()}`);
  await page.reload();
  await shows('#empty', 'Listening');

  // The request to copy is the one that was sent.
  await page.getByRole('button', { name: 'Copy' }).last().click();
  await shows('#requests', 'Copied');
  const copied = JSON.parse(await page.evaluate(() => globalThis.navigator.clipboard.readText()));
  assert.deepEqual(copied.params, sent.findLast(({ method }) => method === 'eth_subscribe').params);

  // What happens while the link is down arrives afterwards, once.
  cut = true;
  await link.close();
  await shows('#connection', 'Reconnecting');
  const missed = await pay('0.25');
  cut = false;
  await block(missed).getByText('+0.25 ETH').waitFor();
  await shows('#count', /^2 notifications$/);

  // An unfiltered stream draws only the first steps of a large block.
  await page.getByRole('button', { name: 'Whole chain' }).click();
  await shows('#empty', 'Listening');
  const nonce = await wallet.getTransactionCount(wallet.account);
  const fees = { gas: 21000n, maxFeePerGas: 10n ** 11n, maxPriorityFeePerGas: 10n ** 9n };
  // The gap in the nonces holds them all back until the last is sent.
  for (let i = 49; i >= 0; i--) await wallet.sendTransaction({ to: me, value: 1n, nonce: nonce + i, ...fees });
  await shows('#feed', /^and \d+ more steps$/);
  assert((await page.locator('.block').first().locator('.step').count()) <= 20);
});
