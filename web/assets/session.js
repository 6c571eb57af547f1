// The streams of one filter, and all that they have brought.

import { Activity } from './activity.js';
import { Series } from './chart.js';
import { toRequests } from './filter.js';

/** @import { Connection, Params } from './connection.js' */
/** @import { Marker, Receipt, Status, Update } from './wire.js' */

// How many of the watched addresses get a chart, each at the cost of one request.
const maxSeries = 20;

export class Session {
  activity = new Activity();
  /** @type {Map<string, Series>} */
  balances = new Map();
  /** @type {{title: string, params: Params}[]} */
  requests = [];
  /** @type {string[]} Why streams have ended. */
  failures = [];
  /** The block up to which account updates have been sent. */
  reached = 0;
  /** How many streams have yet to send their first marker. */
  starting = 0;

  #connection;
  #onChange;
  /** @type {(() => void)[]} */
  #stops = [];

  /**
   * @param {Connection} connection
   * @param {import('./filter.js').Filter} filter
   * @param {Status} status
   * @param {() => void} onChange
   */
  constructor(connection, filter, status, onChange) {
    this.#connection = connection;
    this.#onChange = onChange;
    const { receipts, updates, note } = toRequests(filter, status.accountUpdates);
    this.note = note;
    if (receipts) {
      this.#follow('Receipts', receipts, (item) => this.activity.addReceipt(/** @type {Receipt} */ (item)));
    }
    if (updates) {
      const charted = filter.kinds.includes('balance') ? filter.addresses.slice(0, maxSeries) : [];
      for (const address of charted) this.balances.set(address, new Series());
      this.#follow('Account updates', updates, (item) => this.#addUpdate(/** @type {Update} */ (item)), (block, first) => {
        this.reached = Number(block);
        if (first) this.balances.forEach((series, address) => void this.#snapshot(series, address, block));
      });
    }
  }

  stop() {
    for (const stop of this.#stops) stop();
  }

  /**
   * @param {string} title
   * @param {Params} params
   * @param {(item: unknown) => void} onItem
   * @param {(block: string, first: boolean) => void} [onMarker]
   */
  #follow(title, params, onItem, onMarker) {
    let first = true;
    this.starting++;
    this.requests.push({ title, params });
    this.#stops.push(this.#connection.subscribe({
      params,
      onItem: (item) => {
        const { progress } = /** @type {Partial<Marker>} */ (item);
        if (progress) onMarker?.(progress.blockNumber, first);
        else onItem(item);
        if (first) this.starting--;
        first = false;
        this.#onChange();
      },
      onError: (error) => {
        this.failures.push(`${title} stopped: ${error.message} (code ${error.code}).`);
        this.#onChange();
      },
    }));
  }

  /** @param {Update} update */
  #addUpdate(update) {
    this.activity.addUpdate(update);
    if (update.balanceUpdate && update.address) this.balances.get(update.address)?.add(update);
  }

  /**
   * If the node can't say, the chart starts at the first change.
   * @param {Series} series
   * @param {string} address
   * @param {string} block
   */
  async #snapshot(series, address, block) {
    const wei = await this.#connection.ask('eth_getBalance', address, block);
    if (typeof wei === 'string') series.start(Number(block), BigInt(wei));
    this.#onChange();
  }
}
