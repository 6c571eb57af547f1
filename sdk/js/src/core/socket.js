// JSON-RPC calls and subscriptions on one WebSocket, for as long as that lasts.

import { ConnectionError, EthpushError, httpError, toError } from './errors.js';
import { sleep } from './retry.js';

/** @import { Params, Subscription } from './follow.js' */
/** @import { Envelope, Message } from './wire.js' */

/**
 * @typedef {object} Limits
 * @property {number} silenceTimeout The most milliseconds with no message. After two thirds of them the server is asked something.
 * @property {number} maxBacklog A WebSocket can't be paused, so it is closed once a subscription has more characters than this unread.
 */

/**
 * @param {string} method
 * @param {unknown[]} params
 */
export const request = (method, params, id = 1) => ({ jsonrpc: '2.0', id, method, params });

export class Socket {
  #ws;
  #maxBacklog;
  #silenceTimer;
  #silentChecks = 0;
  #lastId = 0;
  /** @type {Map<number, {resolve: (result: unknown) => void, reject: (error: Error) => void}>} */
  #calls = new Map();
  /** @type {Map<string, Backlog>} By subscription ID. */
  #backlogs = new Map();
  /** @type {Error | undefined} Why it closed, once it has. */
  #failure;
  /** @type {(failure: Error) => void} */
  #onClosed = () => undefined;

  /**
   * @param {WebSocket} ws One that has yet to open.
   * @param {Limits} limits
   */
  constructor(ws, { silenceTimeout, maxBacklog }) {
    this.#ws = ws;
    this.#maxBacklog = maxBacklog;
    /** @type {Promise<Error>} Says why it closed. A dead link can take minutes to report that, so this doesn't wait for it. */
    this.closed = new Promise((resolve) => (this.#onClosed = resolve));
    /** @type {Promise<void>} Must resolve before the first call. It rejects if the socket closes first. */
    this.opened = new Promise((resolve, reject) => {
      void this.closed.then(reject);
      ws.onerror = (event) => this.close(connectError(event));
      ws.onopen = () => {
        ws.onerror = () => undefined; // from now on a close event follows, with the code
        resolve();
      };
    });
    ws.onclose = (event) => this.#receiveClose(event);
    ws.onmessage = (/** @type {MessageEvent<string>} */ { data }) => {
      try {
        this.#receive(data);
      } catch (error) {
        this.close(toError(error));
      }
    };
    this.#silenceTimer = setInterval(() => this.#checkSilence(), silenceTimeout / 3);
  }

  /**
   * @param {string} method
   * @param {unknown[]} params
   * @returns {Promise<unknown>}
   */
  call(method, params) {
    return new Promise((resolve, reject) => this.#send(method, params, resolve, reject));
  }

  /**
   * @param {Params} params
   * @param {AbortSignal} [signal] Closes the subscription.
   * @returns {Promise<Subscription>}
   */
  subscribe(params, signal) {
    // A notification can follow the reply in the same tick, so its backlog can't wait for a promise.
    return new Promise((resolve, reject) => this.#send('eth_subscribe', params, (id) => resolve(this.#addSubscription(String(id), signal)), reject));
  }

  /** @param {Error} [failure] What each subscription throws after its backlog. Without it, they just end. */
  close(failure) {
    if (this.#failure) return;
    this.#failure = failure ?? new ConnectionError('the WebSocket was closed');
    clearInterval(this.#silenceTimer);
    this.#ws.close();
    this.#rejectCalls(this.#failure);
    for (const backlog of this.#backlogs.values()) backlog.end(failure);
    this.#backlogs.clear();
    this.#onClosed(this.#failure);
  }

  /**
   * @param {string} method
   * @param {unknown[]} params
   * @param {(result: unknown) => void} resolve
   * @param {(error: Error) => void} reject
   */
  #send(method, params, resolve, reject) {
    if (this.#failure) return reject(this.#failure);
    const id = ++this.#lastId;
    this.#ws.send(JSON.stringify(request(method, params, id)));
    this.#calls.set(id, { resolve, reject });
  }

  /**
   * @param {string} id
   * @param {AbortSignal} [signal]
   * @returns {Subscription}
   */
  #addSubscription(id, signal) {
    const backlog = new Backlog();
    this.#backlogs.set(id, backlog);
    const close = () => {
      signal?.removeEventListener('abort', close);
      backlog.end();
      if (this.#backlogs.delete(id)) this.call('eth_unsubscribe', [id]).catch(() => undefined); // it ends with the socket anyway
    };
    if (signal?.aborted) close();
    else signal?.addEventListener('abort', close);
    return { next: () => backlog.next(), close };
  }

  /** @param {string} text */
  #receive(text) {
    this.#silentChecks = 0;
    /** @type {unknown} */
    const parsed = JSON.parse(text);
    const { id, result, error, params } = /** @type {Envelope} */ (parsed);
    if (params) {
      const backlog = this.#backlogs.get(params.subscription);
      backlog?.push(params.result, text.length);
      if (backlog && backlog.size > this.#maxBacklog) this.close();
    } else if (typeof id === 'number') {
      const call = this.#calls.get(id);
      this.#calls.delete(id);
      if (error) call?.reject(new EthpushError(error));
      else call?.resolve(result);
    } else if (error) {
      this.#rejectCalls(new EthpushError(error)); // the server refused a request without reading its ID
    }
  }

  /** @param {CloseEvent} event */
  #receiveClose({ code, reason }) {
    const text = `the WebSocket closed with code ${code} ${reason}`.trim();
    // The server closes with 4000 to end one subscription. The others only lose their connection.
    const [, rpcCode, id = '', message = ''] = /^(-?\d+) (\S*): (.*)/s.exec(code === 4000 ? reason : '') ?? [];
    if (rpcCode) this.#backlogs.get(id)?.end(new ConnectionError(text, 'unknown', new EthpushError({ code: Number(rpcCode), message })));
    this.close(new ConnectionError(text, code === 1009 ? 'refused' : 'unknown'));
  }

  /** A link that a network dropped without a word would otherwise look like a quiet chain. */
  #checkSilence() {
    this.#silentChecks++;
    if (this.#silentChecks === 3) {
      this.close(new ConnectionError('the server stopped answering'));
    } else if (this.#silentChecks === 2 && this.#ws.readyState === this.#ws.OPEN) {
      this.call('ethpush_status', []).catch(() => undefined); // any answer will do
    }
  }

  /** @param {Error} error */
  #rejectCalls(error) {
    for (const call of this.#calls.values()) call.reject(error);
    this.#calls.clear();
  }
}

/**
 * The `ws` package says why a connection failed. Browsers don't, nor does the WebSocket built into Node 22.
 * @param {unknown} event
 */
export function connectError(event) {
  const { message } = /** @type {{message?: string}} */ (event);
  const text = `the WebSocket could not connect${message ? `: ${message}` : ''}`;
  const status = /server response: (\d+)/.exec(text)?.[1];
  return status ? httpError(Number(status), text) : new ConnectionError(text);
}

/**
 * Tells a wrong key from a server that is down, where `connectError` can't, by asking the same URL over HTTP.
 * @param {string} url
 * @param {AbortSignal} [signal]
 * @returns {Promise<ConnectionError | undefined>} An error if it is the key.
 */
export async function askWhyRefused(url, signal) {
  const done = new AbortController();
  void sleep(2000, signal).then(() => done.abort()); // or as soon as the stream stops
  const reply = await fetch(url.replace(/^ws/, 'http'), {
    method: 'POST',
    headers: { 'Content-Type': 'application/json' },
    body: JSON.stringify(request('eth_chainId', [])),
    signal: done.signal,
  }).catch(() => undefined);
  return reply?.status === 401 ? httpError(reply.status, 'the WebSocket could not connect: HTTP 401, so check the API key') : undefined;
}

/** The messages of one subscription that have yet to be read. */
class Backlog {
  /** In characters. */
  size = 0;
  /** @type {{message: Message, size: number}[]} */
  #unread = [];
  #ended = false;
  /** @type {Error | undefined} */
  #failure;
  /** @type {((value?: undefined) => void) | undefined} */
  #wake;

  /**
   * @param {Message} message
   * @param {number} size
   */
  push(message, size) {
    this.#unread.push({ message, size });
    this.size += size;
    this.#wake?.();
  }

  /** @param {Error} [failure] Only the first call counts. */
  end(failure) {
    if (this.#ended) return;
    this.#ended = true;
    this.#failure = failure;
    this.#wake?.();
  }

  /** Gives every message that came before the end. Then it throws the failure, or gives undefined if there was none. */
  async next() {
    for (;;) {
      const first = this.#unread.shift();
      if (first) {
        this.size -= first.size;
        return first.message;
      }
      if (this.#failure) throw this.#failure;
      if (this.#ended) return undefined;
      await new Promise((resolve) => (this.#wake = resolve));
    }
  }
}
