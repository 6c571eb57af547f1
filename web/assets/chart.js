// One address's balance at the end of each block, and its chart.

import { newestFirst } from './activity.js';
import { byId, setText } from './dom.js';
import { grouped, splitDecimal } from './format.js';

/** @typedef {{block: number, wei: bigint}} Point */

/**
 * The balance after each block that changed it, in order, and first the one from before them all.
 * @param {import('./activity.js').Block[]} blocks Highest first.
 * @param {string} address
 * @param {number} from The first block to take. None may be missing after it.
 * @returns {Point[]}
 */
export function balancePoints(blocks, address, from) {
  const points = [];
  let before;
  for (const block of blocks.filter(({ abandoned, number }) => !abandoned && number >= from)) {
    const changes = newestFirst(block).flatMap((step) => [...step.changes.values()].filter((change) => change.field === 'balance' && change.address === address));
    if (changes.length === 0) continue;
    points.push({ block: block.number, wei: BigInt(changes[0].value) });
    before = changes[changes.length - 1].previous;
  }
  return before === undefined ? [] : [{ block: from - 1, wei: BigInt(before) }, ...points.reverse()];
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
 * @param {Point[]} points Not empty.
 * @param {number} end The block up to which the last point holds.
 */
export function drawChart(points, end) {
  const first = points[0];
  const last = points[points.length - 1];
  const low = points.reduce((min, { wei }) => (wei < min ? wei : min), first.wei);
  const high = points.reduce((max, { wei }) => (wei > max ? wei : max), first.wei);
  // Enough decimals to tell the two ends apart.
  const [lowText, highText] = [low, high].map((wei) => splitDecimal(wei, 18, Math.max(2, 20 - String(high - low).length))[0]);

  // Each block is as wide as any other, and its balance holds across it.
  const x = (/** @type {number} */ block) => (100 * (block - first.block)) / (end + 1 - first.block);
  const y = (/** @type {bigint} */ wei) => (high === low ? 46 : 85 - Number((7800n * (wei - low)) / (high - low)) / 100);
  const line = `M0 ${y(first.wei)}${points.map(({ block, wei }) => `H${x(block)}V${y(wei)}`).join('')}H100`;

  const svg = document.createElementNS('http://www.w3.org/2000/svg', 'svg');
  svg.setAttribute('viewBox', '0 0 100 100');
  svg.setAttribute('preserveAspectRatio', 'none');
  svg.setAttribute('role', 'img');
  svg.setAttribute('aria-label', `The balance has been between ${lowText} and ${highText} ETH`);
  svg.append(path('grid', 'M0 7H100M0 46H100M0 85H100'), path('area', `${line}V100H0Z`), path('line', line), path('dot', `M100 ${y(last.wei)}h0`));
  byId('chart').replaceChildren(svg);

  setText('chart-high', high === low ? '' : highText);
  setText('chart-low', high === low ? '' : lowText);
  setText('chart-first', `#${grouped(first.block)}`);
  setText('chart-last', `#${grouped(end)}`);
}
