// Draws one step: its sentences and, when it is opened, its receipt and its raw changes.

import { button, el, redraw, ShortList } from './dom.js';
import { grouped, plural } from './format.js';
import { summarize, valueWords } from './summary.js';
import { addressValue, idValue } from './value.js';
import { partNodes, sentenceNode } from './words.js';

/** @import { Block, Change, Step } from './activity.js' */
/** @import { Receipt } from './core/wire.js' */
/** @import { Book } from './format.js' */

/**
 * @typedef {object} Context What drawing depends on, besides the step.
 * @property {Book} book
 * @property {Omit<import('./sentences.js').Reader, 'token'>} reader
 * @property {import('./tokens.js').Tokens} tokens
 * @property {import('./connection.js').Connection} connection
 */

const causes = { system: 'The chain’s own rules', withdrawal: 'Withdrawals from validators', reward: 'Mining rewards' };

export class StepView {
  #sentences = new ShortList(el('div', 'sentences'), 6);
  #toggle = button('toggle', 'Details', () => this.#setOpen(this.#details.hidden === true));
  #facts = el('dl', 'receipt');
  #changes = new ShortList(el('div', 'changes'), 20);
  #json = el('pre', '');
  #raw = /** @type {HTMLDetailsElement} */ (el('details', '', el('summary', 'hint', 'As JSON'), this.#json));
  #details = el('div', 'details', this.#facts, this.#changes.node, this.#raw);
  node = el('section', 'step', this.#sentences.node, this.#toggle, this.#details);

  /** @type {Receipt | string | undefined} For a step whose receipt no stream brought: the node's, or why there is none. */
  #fetched;
  /** @type {Set<string>} The tokens that it was drawn without. */
  #unknownTokens = new Set();
  /** Counts the times that one of them became known. */
  #tokensLearnt = 0;
  #step;
  #block;
  #context;

  /**
   * @param {Step} step
   * @param {Block} block
   * @param {Context} context
   */
  constructor(step, block, context) {
    this.#step = step;
    this.#block = block;
    this.#context = context;
    this.#setOpen(false);
    this.#raw.addEventListener('toggle', () => this.draw());
    this.#sentences.node.addEventListener('click', ({ target }) => {
      const onWords = target instanceof Element && !target.closest('.value, button') && getSelection()?.isCollapsed !== false;
      if (onWords) this.#toggle.click();
    });
  }

  draw(context = this.#context) {
    this.#context = context;
    const { book, tokens } = context;
    const step = this.#step;
    for (const address of this.#unknownTokens) {
      if (tokens.get(address) && this.#unknownTokens.delete(address)) this.#tokensLearnt++;
    }
    const token = (/** @type {string} */ address) => tokens.get(address) ?? (this.#unknownTokens.add(address), {});
    this.#sentences.draw([step.version, this.#tokensLearnt], () => summarize(step, { ...context.reader, token }), (make) => sentenceNode(make(), book));
    if (this.#details.hidden) return;

    const receipt = step.receipt ?? this.#fetched;
    const state = [step.version, typeof receipt === 'string' ? receipt : typeof receipt];
    redraw(this.#facts, state, () => facts(step, this.#block, receipt, book));
    this.#changes.draw(step.version, () => [...step.changes.values()], (change) => changeNode(change, book));
    if (this.#raw.open) {
      redraw(this.#json, state, () => [JSON.stringify({ transfers: [...step.transfers.values()], receipt, changes: [...step.changes.values()] }, null, 2)]);
    }
  }

  /** @param {boolean} open */
  #setOpen(open) {
    this.#details.hidden = !open;
    this.#toggle.ariaExpanded = String(open);
    if (open && this.#step.hash && !this.#step.receipt && typeof this.#fetched !== 'object') void this.#fetchReceipt();
    if (open) this.draw();
  }

  /** A transaction can pay an address, or write a slot of its, though its receipt doesn't name it. */
  async #fetchReceipt() {
    this.#fetched = 'Asking the node…';
    try {
      const receipt = /** @type {Receipt | null} */ (await this.#context.connection.call('eth_getTransactionReceipt', [this.#step.hash]));
      this.#fetched = receipt?.blockHash === this.#block.hash ? receipt : 'The node has none in this block.';
    } catch (error) {
      this.#fetched = `The node gave none: ${/** @type {Error} */ (error).message}`;
    }
    this.draw();
  }
}

/**
 * @param {Step} step
 * @param {Block} block
 * @param {Receipt | string | undefined} receipt
 * @param {Book} book
 */
function facts({ cause, hash = '' }, block, receipt, book) {
  /** @type {[string, Node | string][]} */
  const rows = [cause === 'transaction' ? ['Transaction', idValue(hash)] : ['Cause', causes[cause]], ['Block', idValue(block.hash)]];
  if (typeof receipt === 'string') rows.push(['Receipt', receipt]);
  if (typeof receipt === 'object') {
    const target = receipt.to ?? receipt.contractAddress;
    rows.push(['Sent by', addressValue(receipt.from, book)]);
    if (target) rows.push([receipt.to ? 'Sent to' : 'Created', addressValue(target, book)]);
    // A receipt from before Byzantium has no status.
    if (receipt.status) rows.push(['Status', receipt.status === '0x0' ? 'Failed' : 'Succeeded']);
    rows.push(['Used', `${grouped(Number(receipt.gasUsed))} gas, ${plural(receipt.logs.length, 'log')}`]);
  }
  return rows.map(([name, fact]) => el('div', '', el('dt', '', name), el('dd', '', fact)));
}

/**
 * @param {Change} change
 * @param {Book} book
 */
function changeNode(change, book) {
  const { field, address, previous, value } = change;
  return el('div', 'change',
    addressValue(address, book),
    el('span', 'what', ...partNodes([field === 'storage' ? { slot: change } : field], book)),
    el('span', 'values', ...partNodes([...valueWords(field, previous), ' → ', ...valueWords(field, value)], book)));
}
