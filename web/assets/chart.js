// One address's balance at the end of each block.

import { byId, setText } from './dom.js';
import { decimal, ether, grouped, signed } from './format.js';

const maxPoints = 120;

export class Series {
  /** @type {{block: number, wei: bigint}[]} In block order. */
  points = [];

  /**
   * Gives the balance at the block that the stream started after, unless an update already has.
   * @param {number} block
   * @param {bigint} wei
   */
  start(block, wei) {
    if (this.points.length === 0) this.points.push({ block, wei });
  }

  /** @param {import('./core/wire.js').BalanceUpdate} update */
  add({ blockNumber, balanceUpdate, previous, removed }) {
    // A removal holds the earlier balance. Once a block's last one is in, that is its parent's.
    const block = removed ? blockNumber - 1 : blockNumber;
    if (!removed) this.start(block - 1, BigInt(previous));
    const earlier = this.points.filter((point) => point.block < block);
    this.points = [...earlier.slice(1 - maxPoints), { block, wei: BigInt(balanceUpdate) }];
  }
}

/**
 * @param {string} className
 * @param {string} shape
 */
function path(className, shape) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', 'path');
  node.setAttribute('class', className);
  node.setAttribute('d', shape);
  return node;
}

/**
 * @param {Series} series Not empty.
 * @param {number} reached The block up to which the stream goes.
 */
export function drawChart({ points }, reached) {
  const first = points[0];
  const last = points[points.length - 1];
  const end = Math.max(reached, last.block);
  const low = points.reduce((min, { wei }) => (wei < min ? wei : min), first.wei);
  const high = points.reduce((max, { wei }) => (wei > max ? wei : max), first.wei);

  // Each block is as wide as any other, and its balance holds across it.
  const x = (/** @type {number} */ block) => (100 * (block - first.block)) / (end + 1 - first.block);
  const y = (/** @type {bigint} */ wei) => (high === low ? 46 : 85 - Number((7800n * (wei - low)) / (high - low)) / 100);
  const line = `M0 ${y(first.wei)}${points.map(({ block, wei }) => `H${x(block)}V${y(wei)}`).join('')}H100`;

  const svg = document.createElementNS('http://www.w3.org/2000/svg', 'svg');
  svg.setAttribute('viewBox', '0 0 100 100');
  svg.setAttribute('preserveAspectRatio', 'none');
  svg.setAttribute('role', 'img');
  svg.setAttribute('aria-label', `The balance has been between ${ether(low)} and ${ether(high)}`);
  svg.append(path('grid', 'M0 7H100M0 46H100M0 85H100'), path('area', `${line}V100H0Z`), path('line', line), path('dot', `M100 ${y(last.wei)}h0`));
  byId('chart').replaceChildren(svg);

  const delta = last.wei - first.wei;
  setText('chart-value', ether(last.wei)).title = ether(last.wei, 18);
  const note = setText('chart-note', `${delta === 0n ? 'unchanged' : signed(delta, ether)} since #${grouped(first.block)}`);
  note.className = delta === 0n ? 'hint' : delta < 0n ? 'down' : 'up';
  // Enough decimals to tell the two ends apart.
  const places = Math.max(2, 20 - String(high - low).length);
  setText('chart-high', high === low ? '' : decimal(high, places));
  setText('chart-low', high === low ? '' : decimal(low, places));
  setText('chart-first', `#${grouped(first.block)}`);
  setText('chart-last', `#${grouped(end)}`);
}
