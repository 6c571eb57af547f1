// The streams of one filter. Together with their history they fill the activity, with no block left out.

import { toError } from './core/errors.js';
import { toRequests } from './filter.js';
import { grouped } from './format.js';
import { History } from './history.js';
import { codes, hasCode, Stream } from './stream.js';

/** @import { Activity } from './activity.js' */
/** @import { Connection } from './connection.js' */
/** @import { Status } from './core/wire.js' */

export class Streams {
  /** @type {History | undefined} Set once every stream has started. */
  history;
  /** @type {Error | undefined} Why the last search of the history stopped short. */
  searchFailure;

  #activity;
  #onChange;
  #provided;
  #note;
  #oldest;
  #stop = new AbortController();

  /**
   * @param {Connection} connection
   * @param {import('./filter.js').Filter} filter
   * @param {Status} status
   * @param {Activity} activity
   * @param {() => void} onChange
   */
  constructor(connection, filter, status, activity, onChange) {
    this.#activity = activity;
    this.#onChange = onChange;
    this.#provided = status.accountUpdates;
    this.#oldest = Number(status.oldest);
    const { requests, note } = toRequests(filter, status.accountUpdates);
    this.#note = note;
    this.all = requests.map(({ title, params }) => new Stream(title, params, connection, this.#stop.signal));
    for (const stream of this.all) void stream.follow((item) => this.#receive(item));
  }

  /** The oldest block that there is to search. The genesis block has no steps. */
  get oldest() {
    return Math.max(this.#oldest, 1);
  }

  /** What the reader should know is missing. */
  get notes() {
    const notes = this.all.flatMap(({ title, params, noEther, gap }) => [
      noEther && !this.#note && `Only transfers of tokens are shown, as this server has none of ether: ${noEther}`,
      gap && `${params[0] === 'transfers' ? 'Transfers of ether' : title} are missing ${blocksOf(gap)}, as the node could not provide them.`,
    ]);
    return [this.#note, ...notes].filter((note) => typeof note === 'string');
  }

  /** Whether the server has never seen the block that a stream had reached. */
  get onAnotherChain() {
    return this.all.some(({ failure }) => hasCode(failure, codes.unknownBlock));
  }

  /**
   * Whether new streams would do better than these: they would start beyond a gap, or ask for what the server now provides.
   * @param {Status} status
   */
  outdatedBy({ accountUpdates: { source, preimages } }) {
    return source !== this.#provided.source || preimages !== this.#provided.preimages || this.all.some(({ failure }) => mendsItself(failure));
  }

  /** The streams that have ended, and need the reader. */
  get failed() {
    return this.all.filter(({ failure }) => failure && !mendsItself(failure));
  }

  async searchEarlier() {
    if (!this.history || this.history.searching) return;
    this.searchFailure = undefined;
    const searching = this.history.search(() => this.oldest);
    this.#onChange();
    try {
      await searching;
    } catch (error) {
      // The server goes on pruning while the page is open.
      if (hasCode(error, codes.pruned) && Number(error.data.oldest) > this.#oldest) {
        this.#oldest = Number(error.data.oldest);
        void this.searchEarlier();
      } else {
        this.searchFailure = toError(error);
      }
    }
    this.#onChange();
  }

  stop() {
    this.#stop.abort();
  }

  /** @param {import('./activity.js').Item} [item] */
  #receive(item) {
    if (item) this.#activity.add(item, 'live');
    else if (this.history) this.history.trim();
    else this.#startHistory();
    this.#onChange();
  }

  #startHistory() {
    const running = this.all.filter(({ failure }) => !failure);
    const starts = running.flatMap(({ start }) => start ?? []);
    if (starts.length === 0 || starts.length < running.length) return;
    this.history = new History(this.#activity, async (from, to, limit) => {
      const found = await Promise.all(running.map((stream) => stream.read(from, to, limit)));
      this.#stop.signal.throwIfAborted(); // the activity now belongs to another filter
      this.#onChange();
      return found.every((items) => items !== undefined) ? found.flat() : undefined;
    }, Math.max(...starts) + 1);
    void this.searchEarlier();
  }
}

/** @param {{from: number, to: number}} gap */
const blocksOf = ({ from, to }) => (from === to ? `in block #${grouped(from)}` : `in some or all of the blocks from #${grouped(from)} to #${grouped(to)}`);

/** @param {Error | undefined} failure */
const mendsItself = (failure) => [codes.gap, codes.pruned, codes.unknownBlock].some((code) => hasCode(failure, code));
