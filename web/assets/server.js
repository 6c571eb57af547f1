// What the page knows of its server: whether it is there and well, and where its chain is.

import { Connection } from './connection.js';
import { byId, setText } from './dom.js';
import { grouped, plural } from './format.js';
import { askForKey, keyAccepted, socketURL } from './key.js';

/** @import { Status } from './core/wire.js' */

const labels = { connecting: 'Connecting', reconnecting: 'Reconnecting', refused: 'Needs a key', behind: 'Behind', live: 'Live' };

// On a chain of several blocks a second, account changes can be this many behind with nothing wrong.
const usualLag = 16;

export class Server {
  /** @type {Status | undefined} */
  status;
  /** @type {'connecting' | 'reconnecting' | 'refused' | 'live'} */
  #state = 'connecting';
  /** Why /readyz says 503. */
  #notReady = '';
  /** @type {Status | undefined} The last status before the connection was lost. */
  #beforeOutage;
  /** @type {number | undefined} */
  #newest;
  #asking = false;
  #onChange;
  #onAnotherChain;

  /**
   * @param {() => void} onChange
   * @param {() => void} onAnotherChain It has come back without the blocks that it had.
   */
  constructor(onChange, onAnotherChain) {
    this.#onChange = onChange;
    this.#onAnotherChain = onAnotherChain;
    this.connection = new Connection({
      url: socketURL,
      onState: (open) => {
        if (open) keyAccepted();
        else this.#beforeOutage ??= this.status;
        this.#setState(open ? 'live' : 'reconnecting');
        void this.#refresh();
      },
      onRefused: () => {
        this.#setState('refused');
        return askForKey();
      },
    });
    setInterval(() => void this.#refresh(), 1000);
  }

  get live() {
    return this.#state === 'live';
  }

  /** Why what the page shows may be out of date. */
  get warning() {
    if (this.#state === 'reconnecting') return 'The server can’t be reached. Whatever happens meanwhile will show when it is back.';
    if (!this.live) return undefined;
    if (this.#notReady) return `The server is not keeping up with its node, so new blocks may be missing for now. It says: ${this.#notReady}`;
    return (this.#lag ?? 0) > usualLag ? 'Transfers and account changes are behind the head, and will show as the server catches up.' : undefined;
  }

  get #lag() {
    const { head, accountUpdates } = this.status ?? {};
    return head && accountUpdates?.head ? Number(head) - Number(accountUpdates.head) : undefined;
  }

  /**
   * The highest block of a finality, if the server has one.
   * @param {import('./filter.js').Filter['finality']} finality
   */
  highest(finality) {
    const number = this.status?.[finality === 'latest' ? 'head' : finality];
    return number ? Number(number) : undefined;
  }

  /**
   * The same, of the blocks whose account changes are ready. The genesis block is final from the start, so that doesn't count.
   * @param {import('./filter.js').Filter['finality']} finality
   */
  highestWithChanges(finality) {
    const highest = this.highest(finality);
    if (highest === undefined || (highest === 0 && finality !== 'latest')) return undefined;
    return Math.min(highest, Number(this.status?.accountUpdates.head ?? highest));
  }

  async #refresh() {
    if (this.#asking || !this.live) return;
    this.#asking = true;
    const answers = await Promise.all([this.connection.call('ethpush_status', []), whyNotReady()]).catch(() => undefined);
    this.#asking = false;
    if (!answers || !this.live) return;
    const status = this.status = /** @type {Status} */ (answers[0]);
    this.#notReady = answers[1];
    const before = this.#beforeOutage;
    if (before && status.head) {
      this.#beforeOutage = undefined;
      if (status.chainId !== before.chainId || Number(status.head) < Number(before.head)) this.#onAnotherChain();
    }
    this.#onChange();
  }

  /** @param {number | undefined} newest The highest block in the activity. The head should not seem to trail it. */
  draw(newest) {
    if (newest !== this.#newest && Number(newest) > Number(this.status?.head)) void this.#refresh();
    this.#newest = newest;
    const state = this.live && this.warning ? 'behind' : this.#state;
    setText('connection', labels[state]).dataset.state = state;
    byId('main').hidden = !this.status && state === 'refused';
    if (!this.status) return;
    const { chainId, head, accountUpdates } = this.status;
    setText('chain', String(BigInt(chainId)));
    setText('head', head ? `#${grouped(Number(head))}` : '–');
    setText('lag', this.live && !this.#notReady && this.#lag !== undefined ? plural(this.#lag, 'block') : 'unknown');
    setText('source', accountUpdates.source ?? '–').title = accountUpdates.reason;
  }

  /** @param {'reconnecting' | 'refused' | 'live'} state */
  #setState(state) {
    this.#state = state;
    this.#onChange();
  }
}

/** Gives an empty string if the server is ready. A proxy's own 404 says nothing of that. */
async function whyNotReady() {
  const reply = await fetch('/readyz', { signal: AbortSignal.timeout(5000) }).catch(() => undefined);
  return reply?.status === 503 ? (await reply.text()).trim().slice(0, 300) : '';
}
