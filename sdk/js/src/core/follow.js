// One stream, across any number of connections and servers.

import { ConnectionError, EthpushError, listNotFound, noCursor, retryable, toError } from './errors.js';
import { Backoff } from './retry.js';

/** @import { Message } from './wire.js' */

/**
 * The parameters of eth_subscribe. The filter must ask for cursors and progress
 * markers: the first marker gives a cursor before any item does.
 * @typedef {[stream: string, filter: Record<string, unknown>, ...rest: unknown[]]} Params
 */

/**
 * A stream that a server has accepted, on a socket, by reads or as an HTTP filter.
 * @typedef {object} Subscription
 * @property {(cursor: string | undefined) => Promise<Message | undefined>} next Waits for the message after `cursor`.
 *   Undefined means that this side closed the subscription, as it does when the caller is slow.
 * @property {() => void} close
 * @property {string | undefined} [start] The cursor of a start that is yet to come, which has no marker but is fixed all the same.
 */

/**
 * @typedef {object} Server
 * @property {(params: Params, signal: AbortSignal) => Promise<Subscription>} subscribe
 * @property {(method: string, params: unknown[], signal: AbortSignal) => Promise<unknown>} call
 */

/** @typedef {'next' | 'done'} Verdict 'done' ends the stream. */

/**
 * @typedef {object} Options
 * @property {(message: Message, server: Server) => Verdict | Promise<Verdict>} onMessage The next message waits for it.
 * @property {((error: Error) => void) | undefined} [onRetry]
 * @property {string | undefined} [cursor] Where to start, in place of the filter's `fromBlock` or `fromTime`.
 * @property {boolean | undefined} [waitForServer] Retries a server that is down from the first attempt on.
 * @property {boolean} [accepted] Some server has accepted these parameters before.
 * @property {AbortSignal} signal
 */

/**
 * Delivers a stream's messages in order, and after a failure resumes from the last that `onMessage` finished with.
 * Resolves when that is done or the signal aborts, and rejects with an error that no server gets past.
 * @param {Server[]} servers
 * @param {Params} params
 * @param {Options} options
 */
export function follow(servers, params, options) {
  return new Follower(params, options).run(servers);
}

/**
 * Returns the parameters with a cursor in place of their start, if there is one.
 * @param {Params} params
 * @param {string | undefined} cursor
 * @returns {Params}
 */
export function atCursor([stream, filter, ...rest], cursor) {
  return [stream, cursor ? { ...filter, fromBlock: undefined, fromTime: undefined, cursor } : filter, ...rest];
}

class Follower {
  #params;
  #options;
  /** Of the last message that onMessage finished with. */
  #cursor;
  /** Some server has accepted the subscription. */
  #accepted;
  /** @type {{cursor: string | undefined} | undefined} Where a server last ended the subscription. */
  #endedAt;

  /**
   * @param {Params} params
   * @param {Options} options
   */
  constructor(params, options) {
    this.#params = params;
    this.#options = options;
    this.#cursor = options.cursor;
    this.#accepted = options.accepted ?? false;
  }

  /** @param {Server[]} servers */
  async run(servers) {
    const { onRetry, signal, waitForServer } = this.#options;
    const backoff = new Backoff();
    // One server's refusal is not final: another may retain more, or have seen
    // the cursor's branch. Each gets one try from the same cursor.
    /** @type {Error | undefined} */
    let refusal;
    let tried = 0;
    for (;;) {
      for (const server of servers) {
        const before = this.#cursor;
        const failure = await this.#runOn(server);
        if (!failure || signal.aborted) return;

        const { error, serverUp } = failure;
        const advanced = this.#cursor !== before;
        const canRetry = retryable(error, this.#accepted, waitForServer);
        if (advanced) backoff.reset();
        if (advanced || (canRetry && serverUp)) {
          refusal = undefined;
          tried = 0;
        }
        // A JSON-RPC error tells the caller more than a failure to connect does.
        if (!canRetry && (!refusal || error instanceof EthpushError)) refusal = error;

        if (!refusal) {
          onRetry?.(error);
          await backoff.wait(signal);
        } else if (++tried === servers.length) {
          throw refusal;
        }
      }
    }
  }

  /**
   * Follows the stream on one server until that fails, and says why. What it throws ends the stream.
   * @param {Server} server
   * @returns {Promise<{error: Error, serverUp: boolean} | undefined>}
   */
  async #runOn(server) {
    const { onMessage, signal } = this.#options;
    while (!signal.aborted) {
      const subscription = await server.subscribe(atCursor(this.#params, this.#cursor), signal).catch(toError);
      if (subscription instanceof Error) return { error: subscription, serverUp: subscription instanceof EthpushError };
      this.#accepted = true;
      this.#cursor ||= subscription.start;
      try {
        for (;;) {
          const message = await subscription.next(this.#cursor).catch(toError);
          if (message instanceof Error) return { error: this.#explain(message), serverUp: true };
          if (!message || signal.aborted) break;
          if (!message.cursor) throw new Error(noCursor);
          if ((await onMessage(message, server)) === 'done') return undefined;
          this.#cursor = message.cursor;
        }
      } finally {
        subscription.close();
      }
    }
    return undefined;
  }

  /**
   * When a server ends a subscription, subscribing again from the same cursor gets the error
   * with its data. The shorter one in the close frame is used only if that doesn't happen.
   * @param {Error} error
   */
  #explain(error) {
    if (!(error instanceof ConnectionError) || !error.ended) return error;
    // Asking again about a deleted list could find a new one of the same name.
    if (listNotFound(error.ended)) return error.ended;
    if (this.#endedAt && this.#endedAt.cursor === this.#cursor) return error.ended;
    this.#endedAt = { cursor: this.#cursor };
    return error;
  }
}
