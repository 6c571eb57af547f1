// One stream of the page: its subscription, and reads of its past.

import { EthpushError, toError } from './core/errors.js';
import { atCursor } from './core/follow.js';

/** @import { Item } from './activity.js' */
/** @import { Connection } from './connection.js' */
/** @import { Params } from './core/follow.js' */
/** @import { Page } from './core/wire.js' */

export const codes = { unknownBlock: -32001, gap: -32002, unsupported: -32004, pruned: 4444 };

/**
 * @param {unknown} error
 * @param {number} code
 * @returns {error is EthpushError}
 */
export const hasCode = (error, code) => error instanceof EthpushError && error.code === code;

export class Stream {
  /** @type {number | undefined} The block of its first marker, after which it brings everything. */
  start;
  /** @type {Error | undefined} Why it has ended. */
  failure;
  /** @type {string | undefined} Why it has no transfers of ether. */
  noEther;
  /** @type {{from: number, to: number} | undefined} Spans the blocks that the server couldn't provide. */
  gap;

  #connection;
  #signal;

  /**
   * @param {string} title
   * @param {Params} params
   * @param {Connection} connection
   * @param {AbortSignal} signal
   */
  constructor(title, params, connection, signal) {
    this.title = title;
    this.params = params;
    this.#connection = connection;
    this.#signal = signal;
  }

  /**
   * @param {(item?: Item) => void} onChange Is given each item, and nothing for any other news.
   * @returns {Promise<void>}
   */
  async follow(onChange) {
    try {
      await this.#connection.follow(this.params, (message) => {
        if (message.progress) this.start ??= Number(message.progress.blockNumber);
        onChange(message.progress ? undefined : /** @type {Item} */ (message));
      }, this.#signal);
    } catch (error) {
      const tokens = onlyTokens(this.params);
      if (tokens && this.start === undefined && hasCode(error, codes.unsupported)) {
        this.noEther = error.message;
        this.params = tokens;
        return this.follow(onChange);
      }
      this.failure = toError(error);
      onChange();
    }
  }

  /**
   * Gives the items of some blocks, or undefined if there are more than `limit`. It goes round a gap, and notes it.
   * @param {number} from
   * @param {number} to
   * @param {number} limit
   * @returns {Promise<Item[] | undefined>}
   */
  async read(from, to, limit, params = this.params) {
    const [name, filter, ...rest] = params;
    /** @type {Params} */
    const range = [name, { ...filter, progress: undefined, fromBlock: from, toBlock: to, limit: Math.min(limit + 1, 10_000) }, ...rest];
    /** @type {Item[]} */
    let items = [];
    /** @type {string | undefined} */
    let cursor;
    for (let more = true; more;) {
      let found;
      try {
        const page = /** @type {Page} */ (await this.#connection.callUntilAnswered('ethpush_read', atCursor(range, cursor), this.#signal));
        found = /** @type {Item[]} */ (page.items);
        ({ cursor, more } = page);
      } catch (error) {
        if (!hasCode(error, codes.gap)) throw error;
        const gap = { from: Number(error.data.from), to: Number(error.data.to) };
        this.gap = { from: Math.min(gap.from, this.gap?.from ?? Infinity), to: Math.max(gap.to, this.gap?.to ?? 0) };
        const tokens = onlyTokens(params);
        found = tokens ? await this.read(gap.from, Math.min(gap.to, to), limit, tokens) : [];
        cursor = error.data.cursor;
        more = gap.to < to;
      }
      if (!found || items.length + found.length > limit) return undefined;
      items = items.concat(found);
    }
    return items;
  }
}

/**
 * Narrows a request for all transfers to those of tokens, which any node can provide for any block.
 * @param {Params} params
 * @returns {Params | undefined}
 */
function onlyTokens([name, filter]) {
  return name === 'transfers' && !filter.kinds ? [name, { ...filter, kinds: ['erc20', 'erc721', 'erc1155'] }] : undefined;
}
