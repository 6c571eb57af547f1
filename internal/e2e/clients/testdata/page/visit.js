// What the page's tests share.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';

import { formatEther, parseEther } from 'viem';

import { addr, wallet } from '../chromium.js';

/** Addresses that the development chain doesn't name or fund. */
export const stranger = (n) => `0x${n.toString(16).padStart(4, '0').repeat(10)}`;
export const payer = wallet.account.address.toLowerCase();

export const mined = async (sending) => wallet.waitForTransactionReceipt({ hash: await sending });
export const pay = (to, ether) => mined(wallet.sendTransaction({ to, value: parseEther(ether) }));
export const dev = (method, ...params) => wallet.request({ method, params });

/** Deploys one of the development contracts, and gives its address and a way to call it. */
export async function deploy(name, ...args) {
  const { abi, creation } = JSON.parse(readFileSync(`../../../../dev/contracts/compiled/${name}.json`));
  const { contractAddress: address } = await mined(wallet.deployContract({ abi, bytecode: creation, args }));
  return { address, call: (functionName, args, value) => mined(wallet.writeContract({ address, abi, functionName, args, value })) };
}

/** Has the Go test do something to the server, and waits until it has. */
export async function ask(action) {
  console.log(action);
  await once(process.stdin.resume(), 'data');
  process.stdin.pause();
}

/** Loads the page afresh, even if only the fragment differs. */
export async function open(page, fragment, path = '') {
  await page.goto('about:blank');
  return page.goto(`http://${addr}/${path}#${fragment}`);
}

export const shows = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
export const blockOf = (page, { blockHash }) => page.locator(`.block[data-hash="${blockHash}"]`);
export const settled = (page) => shows(page, '#earlier-text', 'Searched back');

/** Polls until `read` gives what is wanted, and otherwise fails with the difference. A node that is drawn again meanwhile has no style or size. */
export async function eventually(read, want) {
  for (const deadline = Date.now() + 60_000; ; await new Promise((resolve) => setTimeout(resolve, 50))) {
    try {
      return assert.deepEqual(await read(), want);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** The sentences of the blocks that stand, newest first. An address is whole, and has no name. */
export const sentences = (page) => page.locator('.block:not(.abandoned) .sentence').evaluateAll((nodes) => (
  nodes.map((node) => [...node.children].map(({ textContent }) => textContent).join(' | ').replace(/account \d \((\w+)\)/g, '$1'))));

export async function showsTheNodesBalance(page, address, at = {}) {
  const want = formatEther(await wallet.getBalance({ address, ...at }));
  await eventually(() => page.locator('#chart-value:visible .value').evaluateAll((nodes) => nodes.map(({ title }) => title)), [want]);
}

/** Puts the page's WebSocket in the test's hands. Call it before the page loads. `edit` may change what the server says. */
export async function tapSocket(page, edit = (text) => text) {
  let current;
  let down = false;
  const sent = [];
  await page.routeWebSocket(/./, (socket) => {
    if (down) return socket.close();
    current = socket;
    const server = socket.connectToServer();
    server.onMessage((message) => socket.send(edit(message)));
    socket.onMessage((message) => {
      sent.push(JSON.parse(message));
      server.send(message);
    });
  });
  return {
    sent,
    async cut() {
      down = true;
      await current.close();
      await shows(page, '#connection', 'Reconnecting');
    },
    restore: () => (down = false),
  };
}

/** Saves a picture in the folder that SCREENSHOTS names, if it is set. */
export async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, animations: 'disabled' });
}
