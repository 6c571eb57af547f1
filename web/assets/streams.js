// The streams of one filter, and all that they have brought.

import { Activity } from './activity.js';
import { Series } from './chart.js';
import { toRequests } from './filter.js';

/** @import { Connection } from './connection.js' */
/** @import { Params } from './core/follow.js' */
/** @import { Message, Receipt, Status, Update } from './core/wire.js' */

// How many of the watched addresses get a chart, each at the cost of one request.
const maxSeries = 20;

export class Streams {
  activity = new Activity();
  /** @type {Map<string, Series>} */
  balances = new Map();
  /** @type {{title: string, params: Params}[]} */
  requests = [];
  /** @type {string[]} Why streams have ended. */
  failures = [];
  /** The block up to which the server has account updates of this finality. */
  reached = 0;
  /** How many streams have yet to send their first marker. */
  starting = 0;

  #connection;
  #finality;
  #onChange;
  #stop = new AbortController();

  /**
   * @param {Connection} connection
   * @param {import('./filter.js').Filter} filter
   * @param {Status} status
   * @param {() => void} onChange
   */
  constructor(connection, filter, status, onChange) {
    this.#connection = connection;
    this.#finality = filter.finality;
    this.#onChange = onChange;
    const { receipts, updates, note } = toRequests(filter, status.accountUpdates);
    this.note = note;
    if (receipts) {
      this.#follow('Receipts', receipts, (item) => this.activity.addReceipt(/** @type {Receipt} */ (item)));
    }
    if (updates) {
      const charted = filter.kinds.includes('balance') ? filter.addresses.slice(0, maxSeries) : [];
      for (const address of charted) this.balances.set(address, new Series());
      this.#follow('Account updates', updates, (item) => this.#addUpdate(/** @type {Update} */ (item)), (block) => {
        this.balances.forEach((series, address) => void this.#readFirstBalance(series, address, block));
      });
    }
  }

  /**
   * Markers are a minute apart, so it is the status that moves the end of a quiet chart.
   * @param {Status} status
   */
  advance({ head, safe, finalized, accountUpdates }) {
    const final = { latest: head, safe, finalized }[this.#finality];
    const reached = Math.min(Number(final), Number(accountUpdates.head));
    if (reached === this.reached || this.failures.length > 0) return;
    this.reached = reached;
    this.#onChange();
  }

  stop() {
    this.#stop.abort();
  }

  /**
   * @param {string} title
   * @param {Params} params
   * @param {(item: Message) => void} onItem
   * @param {(block: string) => void} [onStart] Gets the first marker's block.
   */
  #follow(title, params, onItem, onStart) {
    let first = true;
    this.starting++;
    this.requests.push({ title, params });
    const onMessage = (/** @type {Message} */ message) => {
      if (!message.progress) onItem(message);
      else if (first) onStart?.(message.progress.blockNumber);
      if (first) this.starting--;
      first = false;
      this.#onChange();
    };
    this.#connection.follow(params, onMessage, this.#stop.signal).catch((/** @type {Error} */ error) => {
      this.failures.push(`${title} stopped: ${error.message}.`);
      this.#onChange();
    });
  }

  /** @param {Update} update */
  #addUpdate(update) {
    this.activity.addUpdate(update);
    if ('balanceUpdate' in update) this.balances.get(update.address)?.add(update);
  }

  /**
   * If the node can't say, the chart starts at the first change.
   * @param {Series} series
   * @param {string} address
   * @param {string} block
   */
  async #readFirstBalance(series, address, block) {
    const wei = await this.#connection.call('eth_getBalance', [address, block]).catch(() => undefined);
    if (typeof wei === 'string') series.start(Number(block), BigInt(wei));
    this.#onChange();
  }
}
