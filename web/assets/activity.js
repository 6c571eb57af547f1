// What the streams have said, by block and step. It keeps only what the page
// can show, so an unfiltered stream costs no more than a busy wallet.

/** @import { Receipt, Slot, Update } from './core/wire.js' */

/**
 * @typedef {object} Change As it happened, even if it has since been removed.
 * @property {'nonce' | 'balance' | 'code' | 'storage'} field
 * @property {string} address
 * @property {string} previous
 * @property {string} value
 * @property {boolean} [destroyed]
 * @property {string} [slot]
 * @property {Pick<Slot, 'preKeccak256StorageKey' | 'offset'>} [hashedFrom] The slot's preimages.
 */

/**
 * @typedef {object} Step
 * @property {Update['cause']} cause
 * @property {number} order
 * @property {string} [hash]
 * @property {Omit<Receipt, 'logs'> & {logCount: number}} [receipt]
 * @property {Capped<Change>} changes
 */

/**
 * @typedef {object} Block
 * @property {string} hash
 * @property {number} number
 * @property {Set<string>} removedBy The streams whose last item of it was a removal.
 * @property {Capped<Step>} steps
 * @property {boolean} dirty It has changed since it was drawn.
 */

const maxBlocks = 40;
const maxSteps = 20;
const maxChanges = 10;
const causeOrder = { system: -1, transaction: 0, withdrawal: 1e9, reward: 2e9 };

/**
 * Keeps the first few values, and only the keys of the rest.
 * @template T
 */
class Capped {
  /** @type {Map<string, T>} */
  kept = new Map();
  /** @type {Set<string>} */
  hidden = new Set();

  /** @param {number} limit */
  constructor(limit) {
    this.limit = limit;
  }

  /**
   * @param {string} key
   * @param {() => T} make
   */
  ensure(key, make) {
    if (!this.kept.has(key)) {
      if (this.kept.size < this.limit) this.kept.set(key, make());
      else this.hidden.add(key);
    }
    return this.kept.get(key);
  }
}

export class Activity {
  /** @type {Block[]} Highest first; of two at one height, the later first. */
  blocks = [];
  received = 0;

  /** @param {Receipt} receipt */
  addReceipt(receipt) {
    const step = this.#step('receipts', receipt, 'transaction');
    const { logs, ...rest } = receipt;
    if (step) step.receipt = { ...rest, logCount: logs.length };
  }

  /** @param {Update} update */
  addUpdate(update) {
    const step = this.#step('updates', update, update.cause);
    if (!step) return;
    for (const change of changesOf(update)) {
      if (update.removed) [change.previous, change.value] = [change.value, change.previous];
      step.changes.ensure(change.address + change.field + (change.slot ?? ''), () => change);
    }
  }

  /**
   * @param {string} stream
   * @param {Receipt | Update} item
   * @param {Update['cause']} cause
   */
  #step(stream, item, cause) {
    this.received++;
    const block = this.#block(item.blockHash, Number(item.blockNumber));
    block.dirty = true;
    if (item.removed) block.removedBy.add(stream);
    else block.removedBy.delete(stream);
    return block.steps.ensure(item.transactionHash ?? cause, () => ({
      cause,
      order: causeOrder[cause] + Number(item.transactionIndex ?? 0),
      hash: item.transactionHash,
      changes: new Capped(maxChanges),
    }));
  }

  /**
   * @param {string} hash
   * @param {number} number
   */
  #block(hash, number) {
    let block = this.blocks.find((known) => known.hash === hash);
    if (!block) {
      block = { hash, number, removedBy: new Set(), steps: new Capped(maxSteps), dirty: true };
      this.blocks = [block, ...this.blocks].sort((a, b) => b.number - a.number);
      // After a re-org to a far lower head, the abandoned blocks above it are the ones to go.
      if (this.blocks.length > maxBlocks) {
        const lowest = this.blocks.at(-1) === block;
        this.blocks.splice(lowest && this.blocks[0].removedBy.size > 0 ? 0 : -1, 1);
      }
    }
    return block;
  }
}

/**
 * @param {Update} update
 * @returns {Change[]}
 */
function changesOf(update) {
  if ('storageUpdate' in update) {
    return Object.entries(update.storageUpdate).flatMap(([address, slots]) =>
      Object.entries(slots).map(([slot, { previous, value, ...hashedFrom }]) => /** @type {Change} */ (
        { field: 'storage', address, previous, value, slot, hashedFrom })));
  }
  const { address, previous } = update;
  if ('nonceUpdate' in update) return [{ field: 'nonce', address, previous, value: update.nonceUpdate }];
  if ('balanceUpdate' in update) return [{ field: 'balance', address, previous, value: update.balanceUpdate }];
  return [{ field: 'code', address, previous, value: update.codeUpdate, destroyed: update.destroyed }];
}
