// The page's one WebSocket, which its streams and calls share. It reconnects for as long as the page is open.

import { ConnectionError, retryable, toError } from './core/errors.js';
import { follow } from './core/follow.js';
import { Backoff } from './core/retry.js';
import { askWhyRefused, Socket } from './core/socket.js';

/** @import { Params, Server } from './core/follow.js' */
/** @import { Message } from './core/wire.js' */

// The page handles each message as it comes, so it has no backlog to limit.
const limits = { silenceTimeout: 20_000, maxBacklog: Infinity };

/**
 * @typedef {object} Owner
 * @property {() => string} url
 * @property {(open: boolean) => void} onState
 * @property {() => Promise<void>} onRefused The server wants another key. Resolves when `url` has one.
 */

/** @implements {Server} */
export class Connection {
  #backoff = new Backoff();
  /** @type {Socket | undefined} Set while it is open. */
  #socket;
  /** @type {((socket: Socket) => void)[]} Those who wait for it to open. */
  #waiting = [];

  /** @param {Owner} owner */
  constructor(owner) {
    void this.#keepOpen(owner);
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

  /**
   * Waits out a lost connection and a busy server.
   * @param {string} method
   * @param {unknown[]} params
   * @param {AbortSignal} [signal]
   */
  async callUntilAnswered(method, params, signal) {
    for (const backoff = new Backoff(); ; await backoff.wait(signal)) {
      const socket = await this.#opened(signal);
      try {
        return await socket.call(method, params);
      } catch (error) {
        if (!retryable(toError(error), true)) throw error;
      }
    }
  }

  /** @type {Server['subscribe']} */
  async subscribe(params, signal) {
    const socket = await this.#opened(signal);
    try {
      return await socket.subscribe(params, signal);
    } catch (error) {
      // This server sent the page, so a lost connection is no sign of a wrong URL.
      throw error instanceof ConnectionError ? new ConnectionError(error.message, 'busy') : error;
    }
  }

  /** @param {AbortSignal} [signal] */
  async #opened(signal) {
    /** @type {Socket} */
    const socket = this.#socket ?? await new Promise((resolve) => this.#waiting.push(resolve));
    signal?.throwIfAborted();
    return socket;
  }

  /** @param {Owner} owner */
  async #keepOpen({ url, onState, onRefused }) {
    for (;;) {
      const socket = new Socket(new WebSocket(url()), limits);
      if (await socket.opened.then(() => true, () => false)) {
        this.#socket = socket;
        for (const resolve of this.#waiting.splice(0)) resolve(socket);
        onState(true);
        await socket.closed;
        this.#socket = undefined;
      } else if (await askWhyRefused(url())) {
        await onRefused();
        continue;
      }
      onState(false);
      await this.#backoff.wait();
    }
  }
}
