// The card with the balance of one of the watched addresses.

import { balancePoints, drawChart } from './chart.js';
import { byId, redraw, setText } from './dom.js';
import { grouped } from './format.js';
import { amountValue } from './value.js';

const choice = /** @type {HTMLSelectElement} */ (byId('chart-address'));

export class BalanceCard {
  /** @type {{address: string, block?: number, waiting?: boolean, wei?: bigint} | undefined} What the node was last asked, and its latest answer. */
  #asked;
  #activity;
  #connection;
  #onChange;

  /**
   * @param {import('./activity.js').Activity} activity
   * @param {import('./connection.js').Connection} connection
   * @param {() => void} onChange
   */
  constructor(activity, connection, onChange) {
    this.#activity = activity;
    this.#connection = connection;
    this.#onChange = onChange;
    choice.addEventListener('change', onChange);
  }

  /**
   * @param {string[]} addresses
   * @param {import('./format.js').Book} book
   */
  offer(addresses, book) {
    const chosen = choice.value;
    choice.replaceChildren(...addresses.map((address) => new Option(book.name(address), address, false, address === chosen)));
    choice.hidden = addresses.length < 2;
  }

  /** Forgets the node's answer, which was for another chain or finality. */
  forget() {
    this.#asked = undefined;
  }

  /**
   * @param {import('./streams.js').Streams | undefined} streams
   * @param {number | undefined} reached The block up to which the streams go, unless they have yet to reach any.
   */
  draw(streams, reached) {
    const updates = streams?.all.find(({ params }) => params[1].balance);
    const address = choice.value;
    const card = byId('balance');
    if (!updates || updates.failure || !address || reached === undefined) card.hidden = true;
    else if (streams?.history) card.hidden = !this.#drawBalance(address, Math.max(streams.history.from, (updates.gap?.to ?? 0) + 1), reached);
    // Between two filters it stays as it was if it can, so that the feed below doesn't jump.
    else card.hidden ||= card.dataset.address !== address;
    card.dataset.address = address;
  }

  /**
   * @param {string} address
   * @param {number} from The first block after which no change is missing.
   * @param {number} reached
   * @returns {boolean} Whether the balance is known.
   */
  #drawBalance(address, from, reached) {
    const points = balancePoints(this.#activity.blocks, address, from);
    if (points.length > 0) this.#asked = undefined;
    const wei = points.at(-1)?.wei ?? this.#askNode(address, reached);
    if (wei === undefined) return false;

    const delta = wei - (points[0]?.wei ?? wei);
    const since = `since #${grouped(from - 1)}`;
    redraw(byId('chart-value'), String(wei), () => [amountValue(wei, 18), ' ETH']);
    redraw(byId('chart-note'), [String(delta), since], () => (
      delta === 0n ? [`the same ${since}`] : [delta < 0n ? '−' : '+', amountValue(delta < 0n ? -delta : delta, 18), ` ETH ${since}`]));
    byId('chart-note').className = delta === 0n ? 'hint' : delta < 0n ? 'down' : 'up';
    const end = Math.max(reached, points.at(-1)?.block ?? 0);
    setText('balance-title', `Balance at #${grouped(end)}`);
    drawChart(points.length > 0 ? points : [{ block: Math.min(from - 1, end), wei }], end);
    return true;
  }

  /**
   * For an address whose balance no known block has changed. It asks once a block, as a re-org may have changed an earlier one.
   * @param {string} address
   * @param {number} block
   */
  #askNode(address, block) {
    if (this.#asked?.address !== address) this.#asked = { address };
    const asked = this.#asked;
    if (asked.block !== block && !asked.waiting) {
      Object.assign(asked, { block, waiting: true });
      void this.#connection.call('eth_getBalance', [address, `0x${block.toString(16)}`]).catch(() => undefined).then((wei) => {
        if (typeof wei === 'string') Object.assign(asked, { wei: BigInt(wei), waiting: false });
        else setTimeout(() => Object.assign(asked, { block: undefined, waiting: false }), 3000);
        this.#onChange();
      });
    }
    return asked.wei;
  }
}
