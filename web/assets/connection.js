// The page's one WebSocket, which its streams and calls share. It reconnects for as long as the page is open.

import { ConnectionError } from './core/errors.js';
import { follow } from './core/follow.js';
import { Backoff } from './core/retry.js';
import { Socket } from './core/socket.js';

/** @import { Params, Server } from './core/follow.js' */
/** @import { Message } from './core/wire.js' */

// The page handles each message as it comes, so it has no backlog to limit.
const limits = { silenceTimeout: 20_000, maxBacklog: Infinity };

/** @implements {Server} */
export class Connection {
  #backoff = new Backoff();
  /** @type {Socket | undefined} Set while it is open. */
  #socket;
  /** @type {((socket: Socket) => void)[]} The streams that wait for it to open. */
  #waiting = [];

  /**
   * @param {string} url
   * @param {(live: boolean) => void} onState
   */
  constructor(url, onState) {
    void this.#keepOpen(url, onState);
  }

  /**
   * Resolves when the signal aborts, and rejects with the error that ends the stream.
   * @param {Params} params
   * @param {(message: Message) => void} onMessage
   * @param {AbortSignal} signal
   */
  follow(params, onMessage, signal) {
    return follow([this], params, {
      signal,
      onMessage: (message) => {
        this.#backoff.reset();
        onMessage(message);
        return 'next';
      },
    });
  }

  /**
   * Fails at once while the socket is down.
   * @param {string} method
   * @param {unknown[]} params
   */
  async call(method, params) {
    if (!this.#socket) throw new ConnectionError('the WebSocket is not open');
    return this.#socket.call(method, params);
  }

  /** @type {Server['subscribe']} */
  async subscribe(params, signal) {
    /** @type {Socket} */
    const socket = this.#socket ?? await new Promise((resolve) => this.#waiting.push(resolve));
    signal.throwIfAborted();
    try {
      return await socket.subscribe(params, signal);
    } catch (error) {
      // This server sent the page, so a lost connection is no sign of a wrong URL.
      throw error instanceof ConnectionError ? new ConnectionError(error.message, 'busy') : error;
    }
  }

  /**
   * @param {string} url
   * @param {(live: boolean) => void} onState
   */
  async #keepOpen(url, onState) {
    for (;;) {
      const socket = new Socket(new WebSocket(url), limits);
      if (await socket.opened.then(() => true, () => false)) {
        this.#socket = socket;
        for (const resolve of this.#waiting.splice(0)) resolve(socket);
        onState(true);
        await socket.closed;
        this.#socket = undefined;
      }
      onState(false);
      await this.#backoff.wait();
    }
  }
}
