// Draws the activity list. A block is drawn again only when it has changed.

import { addressTag, el, titled } from './dom.js';
import { amount, amountLimit, ether, grouped, plural, shortHex, signed } from './format.js';
import { slotPath } from './slot.js';

/** @import { Block, Change, Step } from './activity.js' */
/** @import { Book } from './format.js' */

const causeTitles = { system: 'System calls', transaction: 'Transaction', withdrawal: 'Withdrawals', reward: 'Mining rewards' };

// Drawing stops after this many milliseconds, and goes on in the next frame.
const frameBudget = 12;

/** @type {WeakMap<Block, HTMLElement>} */
const nodes = new WeakMap();

/**
 * @param {HTMLElement} feed
 * @param {Block[]} blocks
 * @param {Book} book
 * @returns {boolean} Whether it drew them all.
 */
export function drawFeed(feed, blocks, book) {
  const deadline = performance.now() + frameBudget;
  const wanted = [];
  for (const block of blocks) {
    let node = nodes.get(block);
    if (block.dirty && performance.now() < deadline) {
      node ??= el('article', 'block');
      nodes.set(block, node);
      drawBlock(node, block, book);
      block.dirty = false;
    }
    if (node) wanted.push(node);
  }
  // Nodes that stay are not moved, which would replay their animation.
  const keep = new Set(wanted);
  for (const node of [...feed.children]) if (!keep.has(/** @type {HTMLElement} */ (node))) node.remove();
  for (const [i, node] of wanted.entries()) {
    if (feed.children[i] !== node) feed.insertBefore(node, feed.children.item(i));
  }
  return !blocks.some((block) => block.dirty);
}

/**
 * @param {HTMLElement} node
 * @param {Block} block
 * @param {Book} book
 */
function drawBlock(node, block, book) {
  const abandoned = block.removedBy.size > 0;
  const steps = [...block.steps.kept.values()].sort((a, b) => a.order - b.order);
  node.classList.toggle('abandoned', abandoned);
  node.dataset.hash = block.hash;
  node.replaceChildren(
    el('header', '',
      el('h3', '', `#${grouped(block.number)}`),
      hashTag(block.hash),
      abandoned && titled(el('span', 'badge', 'Abandoned'), 'A re-org took this block off the chain, and undid all of this')),
    el('div', '', ...steps.map((step) => stepNode(step, book)), more(block.steps.hidden.size, 'more step')),
  );
}

/** @param {string} hash */
const hashTag = (hash) => titled(el('span', 'hash', shortHex(hash)), hash);

/**
 * @param {number} hidden
 * @param {string} noun
 */
const more = (hidden, noun) => hidden > 0 && el('p', 'more hint', `and ${plural(hidden, noun)}`);

/**
 * @param {Step} step
 * @param {Book} book
 */
function stepNode({ cause, hash, receipt, changes }, book) {
  const summary = el('p', 'summary');
  if (receipt) {
    const target = receipt.to ?? receipt.contractAddress;
    const logs = receipt.logCount > 0 ? ` · ${plural(receipt.logCount, 'log')}` : '';
    summary.append(addressTag(receipt.from, book), el('span', '', receipt.to ? '→' : 'creates'), target ? addressTag(target, book) : '');
    if (receipt.status === '0x0') summary.append(el('span', 'badge', 'Failed'));
    summary.append(el('span', 'hint', `${grouped(Number(receipt.gasUsed))} gas${logs}`));
  } else {
    summary.append(el('strong', '', causeTitles[cause]));
    if (hash) summary.append(el('span', 'hint unmatched', 'with no matching receipt'));
  }
  if (hash) summary.append(hashTag(hash));
  const rows = [...changes.kept.values()].map((change) => changeNode(change, book));
  return el('section', 'step', summary, ...rows, more(changes.hidden.size, 'more change'));
}

/**
 * @param {Change} change
 * @param {Book} book
 */
function changeNode({ field, address, previous, value, destroyed, slot, hashedFrom }, book) {
  const what = el('span', 'what', field);
  if (slot && hashedFrom) what.replaceChildren(titled(el('code', '', `slot ${slotPath(slot, hashedFrom, book)}`), slot));

  let cells;
  if (field === 'code') {
    cells = replacement(codeText(previous, book), destroyed ? 'destroyed' : codeText(value, book));
  } else if (field === 'storage' && (BigInt(previous) >= amountLimit || BigInt(value) >= amountLimit)) {
    cells = replacement(book.word(previous), book.word(value)).map((cell, i) => titled(cell, i === 0 ? value : previous));
  } else {
    const format = field === 'balance' ? ether : amount;
    const delta = BigInt(value) - BigInt(previous);
    const tone = field === 'nonce' ? '' : delta < 0n ? 'down' : 'up';
    cells = [
      titled(el('span', `delta ${tone}`, signed(delta, format)), signed(delta, (n) => format(n, 18))),
      titled(el('span', 'now', format(BigInt(value))), format(BigInt(value), 18)),
    ];
  }
  return el('div', 'change', addressTag(address, book), what, ...cells);
}

/**
 * @param {string} previous
 * @param {string} value
 */
const replacement = (previous, value) => [el('span', 'delta', value), el('span', 'now', `was ${previous}`)];

/**
 * @param {string} code
 * @param {Book} book
 */
function codeText(code, book) {
  if (/^0xef0100.{40}$/.test(code)) return `delegated to ${book.name(`0x${code.slice(8)}`)}`;
  return code === '0x' ? 'none' : plural(code.length / 2 - 1, 'byte');
}
