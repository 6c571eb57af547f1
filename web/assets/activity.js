// What the streams have said, by block and step. Adding an item twice changes nothing,
// so history and the live streams may overlap.

/** @import { Receipt, Slot, Transfer, Update } from './core/wire.js' */

/** @typedef {Receipt | Transfer | Update} Item */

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
 * @property {Map<string, Transfer>} transfers
 * @property {Receipt} [receipt]
 * @property {Map<string, Change>} changes
 * @property {number} version Counts its edits.
 */

/**
 * @typedef {object} Block
 * @property {string} hash
 * @property {number} number
 * @property {number} time In Unix seconds.
 * @property {boolean} abandoned
 * @property {'live' | 'read' | 'kept'} source Where its last word came from. A kept block is left from an earlier filter.
 * @property {Map<string, Step>} steps
 * @property {number} size
 */

/** @typedef {{transfer(transfer: Transfer): boolean, receipt(receipt: Receipt): boolean, change(change: Change): boolean}} Matcher */

// A block's two system steps can't be told apart. Only the later one moves balances, so both go there.
const causeOrder = { transaction: 0, withdrawal: 1e9, system: 2e9, reward: 3e9 };

export class Activity {
  /** @type {Block[]} Highest first; of two at one height, the later first. */
  blocks = [];
  /** @type {Map<string, Block>} */
  #byHash = new Map();

  /** How many transfers, receipts, logs and changes it holds. */
  get size() {
    return this.blocks.reduce((sum, block) => sum + block.size, 0);
  }

  get stepCount() {
    return this.blocks.reduce((sum, block) => sum + block.steps.size, 0);
  }

  /**
   * @param {Item} item
   * @param {'live' | 'read'} source
   */
  add(item, source) {
    const block = this.#block(item);
    // A read's reply can arrive after the stream has taken its block back.
    if (source === 'live' || block.source !== 'live') Object.assign(block, { source, abandoned: Boolean(item.removed) });

    const step = stepOf(block, item);
    block.size -= sizeOf(step);
    if ('kind' in item) step.transfers.set(item.id, item);
    else if ('logs' in item) step.receipt = item;
    else for (const change of changesOf(item)) step.changes.set([change.address, change.field, change.slot, change.previous].join(), change);
    block.size += sizeOf(step);
    step.version++;
  }

  /**
   * Keeps what a new filter matches too, until history has been read for it.
   * @param {Matcher} matches
   */
  keep(matches) {
    for (const block of this.blocks) {
      Object.assign(block, { source: 'kept', size: 0 });
      for (const [key, step] of block.steps) {
        step.transfers = new Map([...step.transfers].filter(([, transfer]) => matches.transfer(transfer)));
        step.changes = new Map([...step.changes].filter(([, change]) => matches.change(change)));
        if (step.receipt && !matches.receipt(step.receipt)) delete step.receipt;
        if (sizeOf(step) === 0) block.steps.delete(key);
        block.size += sizeOf(step);
        step.version++;
      }
    }
    this.drop((block) => block.size === 0);
  }

  /** @param {(block: Block) => boolean} unwanted */
  drop(unwanted) {
    this.blocks = this.blocks.filter((block) => !unwanted(block));
    this.#byHash = new Map(this.blocks.map((block) => [block.hash, block]));
  }

  /**
   * Drops the lowest blocks until the rest fit. The highest always stays.
   * @param {number} size
   * @returns {number | undefined} The highest number that was dropped.
   */
  trim(size) {
    let sum = 0;
    const last = this.blocks.find((block) => (sum += block.size) > size && block.number < this.blocks[0].number);
    if (last) this.drop((block) => block.number <= last.number);
    return last?.number;
  }

  /** @param {Item} item */
  #block({ blockHash: hash, blockNumber, blockTimestamp }) {
    let block = this.#byHash.get(hash);
    if (!block) {
      const number = Number(blockNumber);
      block = { hash, number, time: Number(blockTimestamp), abandoned: false, source: 'read', steps: new Map(), size: 0 };
      this.#byHash.set(hash, block);
      this.blocks.splice(this.blocks.findLastIndex((other) => other.number > number) + 1, 0, block);
    }
    return block;
  }
}

/**
 * A block's steps, the last first.
 * @param {Block} block
 */
export const newestFirst = (block) => [...block.steps.values()].sort((a, b) => b.order - a.order);

/** @param {Step} step */
const sizeOf = ({ transfers, receipt, changes }) => transfers.size + (receipt ? 1 + receipt.logs.length : 0) + changes.size;

/**
 * @param {Block} block
 * @param {Item} item
 */
function stepOf(block, item) {
  const cause = causeOf(item);
  const key = item.transactionHash ?? cause;
  const order = causeOrder[cause] + Number(item.transactionIndex ?? 0);
  /** @type {Step} */
  const step = block.steps.get(key) ?? { cause, order, hash: item.transactionHash, transfers: new Map(), changes: new Map(), version: 0 };
  block.steps.set(key, step);
  return step;
}

/**
 * @param {Item} item
 * @returns {Update['cause']}
 */
function causeOf(item) {
  if (item.transactionHash) return 'transaction';
  if ('cause' in item) return item.cause;
  return 'kind' in item && (item.kind === 'withdrawal' || item.kind === 'reward') ? item.kind : 'system';
}

/**
 * @param {Update} update
 * @returns {Change[]}
 */
function changesOf(update) {
  const values = (/** @type {string} */ previous, /** @type {string} */ value) => (update.removed ? { previous: value, value: previous } : { previous, value });
  if ('storageUpdate' in update) {
    return Object.entries(update.storageUpdate).flatMap(([address, slots]) =>
      Object.entries(slots).map(([slot, { previous, value, ...hashedFrom }]) => /** @type {Change} */ (
        { field: 'storage', address, slot, hashedFrom, ...values(previous, value) })));
  }
  const { address, previous } = update;
  if ('nonceUpdate' in update) return [{ field: 'nonce', address, ...values(previous, update.nonceUpdate) }];
  if ('balanceUpdate' in update) return [{ field: 'balance', address, ...values(previous, update.balanceUpdate) }];
  return [{ field: 'code', address, destroyed: update.destroyed, ...values(previous, update.codeUpdate) }];
}
