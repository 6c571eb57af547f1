// Searches backwards for what happened before the streams began. A read only goes forwards,
// so this takes one range of blocks after another: wider while they are quiet, narrower when one holds too much.

/** @import { Activity, Item } from './activity.js' */

/**
 * Gives the items of some blocks, or undefined if there are more than `limit`.
 * @typedef {(from: number, to: number, limit: number) => Promise<Item[] | undefined>} Read
 */

/** A search ends when it has found this many steps, or has read this many blocks or items. The reader can ask for another. */
const search = { steps: 25, blocks: 10_000, items: 5000 };
const itemsInARange = 1000;
/** How much the live streams may add before the oldest blocks are let go, to be read again on demand. */
const liveSize = 20_000;

export class History {
  searching = false;
  #span = 8;
  #maxSize = liveSize;
  #activity;
  #read;

  /**
   * @param {Activity} activity
   * @param {Read} read
   * @param {number} from The first block that the live streams bring.
   */
  constructor(activity, read, from) {
    this.#activity = activity;
    this.#read = read;
    /** The activity is complete from this block on. */
    this.from = from;
  }

  /**
   * Reads earlier blocks. That includes any that are kept from another filter, and those that don't come again are dropped.
   * @param {() => number} oldest The oldest block that the server retains.
   */
  async search(oldest) {
    const activity = this.#activity;
    const kept = activity.blocks.filter((block) => block.source === 'kept' && !block.abandoned);
    const lowestKept = kept.at(-1)?.number ?? Infinity;
    const goal = { steps: search.steps + (kept.length > 0 ? 0 : activity.stepCount), from: this.from - search.blocks };
    const enough = () => this.from <= lowestKept && (activity.stepCount >= goal.steps || this.from <= goal.from);
    let allowance = search.items + kept.reduce((sum, block) => sum + block.size, 0);

    this.searching = true;
    try {
      while (this.from > oldest() && allowance > 0 && !enough()) allowance -= await this.#readRange(Math.max(oldest(), this.from - this.#span));
      activity.drop((block) => block.source === 'kept' && (!block.abandoned || block.number < this.from));
    } finally {
      this.searching = false;
      this.#maxSize = activity.size + liveSize;
    }
  }

  /** Bounds the memory of a page that stays open. */
  trim() {
    const dropped = this.searching ? undefined : this.#activity.trim(this.#maxSize);
    if (dropped !== undefined) this.from = Math.max(this.from, dropped + 1);
  }

  /**
   * @param {number} from
   * @returns {Promise<number>} How many items it added.
   */
  async #readRange(from) {
    const span = this.from - from;
    const items = await this.#read(from, this.from - 1, span === 1 ? Infinity : itemsInARange);
    if (!items) {
      this.#span = Math.ceil(span / 4);
      return 0;
    }
    for (const item of items) this.#activity.add(item, 'read');
    this.from = from;
    if (items.length < itemsInARange / 4) this.#span = Math.min(4 * span, search.blocks);
    return items.length;
  }
}
