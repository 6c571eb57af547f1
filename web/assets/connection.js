// One WebSocket that keeps itself open, and resumes each stream from its cursor.

/** @typedef {[stream: string, filter: Record<string, unknown>, ...rest: unknown[]]} Params */

/**
 * @typedef {object} Stream
 * @property {Params} params
 * @property {(item: unknown) => void} onItem Gets items and progress markers.
 * @property {(error: RpcError) => void} onError The stream has ended.
 * @property {string} [cursor]
 * @property {string} [id] Its subscription on the current socket.
 */

/**
 * @typedef {object} Message
 * @property {number} [id]
 * @property {unknown} [result]
 * @property {{code: number, message: string, data?: {reason?: string}}} [error]
 * @property {{subscription: string, result: {cursor: string}}} [params]
 */

// A request with no answer and no other message for this long means a dead link.
const silenceLimit = 20_000;

export class RpcError extends Error {
  /** @param {NonNullable<Message['error']>} error */
  constructor({ code, message, data }) {
    super(message);
    this.code = code;
    this.retryable = code === -32603 || data?.reason === 'behind';
  }
}

/**
 * @param {string} method
 * @param {unknown[]} params
 */
export const request = (method, params, id = 1) => ({ jsonrpc: '2.0', id, method, params });

export class Connection {
  #url;
  #onState;
  /** @type {WebSocket | undefined} Set while it is open. */
  #socket;
  /** @type {Set<Stream>} */
  #streams = new Set();
  /** @type {Map<number, (reply: Message | undefined) => void>} */
  #pending = new Map();
  #lastId = 0;
  #pause = 0;

  /**
   * @param {string} url
   * @param {(live: boolean) => void} onState
   */
  constructor(url, onState) {
    this.#url = url;
    this.#onState = onState;
    this.#connect();
  }

  /**
   * Resolves to undefined if the server gives an error or no answer.
   * @param {string} method
   * @param {unknown[]} params
   * @returns {Promise<unknown>}
   */
  ask(method, ...params) {
    return new Promise((resolve) => this.#send(method, params, (reply) => resolve(reply?.result)));
  }

  /**
   * @param {Stream} stream
   * @returns {() => void} Ends the stream.
   */
  subscribe(stream) {
    this.#streams.add(stream);
    this.#start(stream);
    return () => {
      this.#streams.delete(stream);
      if (stream.id) void this.ask('eth_unsubscribe', stream.id);
    };
  }

  /** @param {Stream} stream */
  #start(stream) {
    const socket = this.#socket;
    const [name, filter, ...rest] = stream.params;
    this.#send('eth_subscribe', [name, { ...filter, cursor: stream.cursor }, ...rest], (reply) => {
      if (!reply) return; // the next socket starts it again
      if (!reply.error) stream.id = String(reply.result);
      if (!this.#streams.has(stream)) {
        if (stream.id) void this.ask('eth_unsubscribe', stream.id);
      } else if (reply.error) {
        const error = new RpcError(reply.error);
        if (error.retryable) {
          setTimeout(() => socket === this.#socket && this.#streams.has(stream) && this.#start(stream), 1000);
        } else {
          this.#streams.delete(stream);
          stream.onError(error);
        }
      }
    });
  }

  /**
   * @param {string} method
   * @param {unknown[]} params
   * @param {(reply: Message | undefined) => void} onReply
   */
  #send(method, params, onReply) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return onReply(undefined);
    this.#pending.set(++this.#lastId, onReply);
    this.#socket.send(JSON.stringify(request(method, params, this.#lastId)));
  }

  #connect() {
    const socket = new WebSocket(this.#url);
    let heard = true;
    let asked = true;
    const watchdog = setInterval(() => {
      if (asked && !heard) drop();
      heard = false;
      asked = !this.#socket || this.#pending.size > 0;
    }, silenceLimit / 2);

    // A dead link can take minutes to report its close, so this doesn't wait for that.
    const drop = () => {
      clearInterval(watchdog);
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.close();
      this.#socket = undefined;
      for (const stream of this.#streams) stream.id = undefined;
      for (const onReply of this.#pending.values()) onReply(undefined);
      this.#pending.clear();
      this.#onState(false);
      this.#pause = Math.min(Math.max(2 * this.#pause, 250), 4000);
      setTimeout(() => this.#connect(), this.#pause * (0.5 + Math.random() / 2));
    };
    socket.onclose = drop;
    socket.onopen = () => {
      this.#socket = socket;
      for (const stream of this.#streams) this.#start(stream);
      this.#onState(true);
    };
    socket.onmessage = (/** @type {MessageEvent<string>} */ event) => {
      heard = true;
      this.#receive(/** @type {Message} */ (JSON.parse(event.data)));
    };
  }

  /** @param {Message} message */
  #receive(message) {
    if (message.params) {
      const { subscription, result } = message.params;
      for (const stream of this.#streams) {
        if (stream.id !== subscription) continue;
        this.#pause = 0;
        stream.cursor = result.cursor;
        stream.onItem(result);
      }
    } else if (message.id !== undefined) {
      this.#pending.get(message.id)?.(message);
      this.#pending.delete(message.id);
    }
  }
}
