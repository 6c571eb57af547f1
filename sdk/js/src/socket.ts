// Subscriptions, each on a WebSocket of its own. viem's shared socket won't do:
// it subscribes again with the first parameters, and gives up after ten seconds.

import { WebSocket } from 'isows';

import { ConnectionError, EthpushError, httpError } from './errors.js';
import type { Message } from './format.js';
import type { Server } from './server.js';

/** After this long without a message we ask the server something, and after as long again we give up. */
const quietLimit = 15_000;

/** A WebSocket can't be paused, so one that gets this many characters ahead of the caller is closed. */
const backlogLimit = 4 * 1024 * 1024;

interface Envelope {
  result?: unknown;
  error?: { code: number; message: string; data?: unknown };
  params?: { result: Message };
}

/** `findUrl` connects viem's own socket, which is the only way to learn the URL from its transport. */
export function socketServer(findUrl: () => Promise<string>): Server {
  let url: string | undefined;
  const send = async (method: string, params: unknown[], signal: AbortSignal): Promise<{ socket: Socket; result: unknown }> => {
    url ??= await findUrl().catch((event: unknown) => {
      throw connectError(event);
    });
    signal.throwIfAborted();
    const socket = new Socket(url, encode(method, params), signal);
    try {
      const reply = await socket.read();
      if (reply?.error) throw new EthpushError(reply.error);
      return { socket, result: reply?.result };
    } catch (error) {
      socket.close();
      throw error;
    }
  };
  return {
    async call(method, params, signal) {
      const { socket, result } = await send(method, params, signal);
      socket.close();
      return result;
    },
    async open({ stream, filter, rest }, signal) {
      const { socket } = await send('eth_subscribe', [stream, filter, ...rest], signal);
      return {
        async next() {
          for (;;) {
            const envelope = await socket.read();
            if (!envelope || envelope.params) return envelope?.params?.result;
          }
        },
        close: () => socket.close(),
      };
    },
  };
}

const encode = (method: string, params: unknown[]): string => JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });

/** Node says why a connection failed. Browsers don't. */
function connectError(event: unknown): ConnectionError {
  const { message } = event as { message?: string };
  const text = `the WebSocket could not connect${message ? `: ${message}` : ''}`;
  const status = /server response: (\d+)/.exec(text)?.[1];
  return status ? httpError(Number(status), text) : new ConnectionError(text);
}

function closeError({ code, reason }: CloseEvent): ConnectionError {
  const [, rpcCode, message = ''] = /^(-?\d+) \S*: (.*)/s.exec(code === 4000 ? reason : '') ?? [];
  const ended = rpcCode ? new EthpushError({ code: Number(rpcCode), message }) : undefined;
  return new ConnectionError(`the WebSocket closed with code ${code} ${reason}`.trim(), code === 1009 ? 'refused' : 'unknown', ended);
}

/** Sends one request, and holds the messages that follow until they are read. */
class Socket {
  readonly #socket: WebSocket;
  readonly #signal: AbortSignal;
  readonly #watchdog: ReturnType<typeof setInterval>;
  #backlog: string[] = [];
  #backlogSize = 0;
  #closed = false;
  #failure: Error | undefined;
  #wake: (() => void) | undefined;

  constructor(url: string, request: string, signal: AbortSignal) {
    const socket = (this.#socket = new WebSocket(url));
    let opened = false;
    let quietChecks = 0;
    socket.onopen = () => {
      opened = true;
      socket.send(request);
    };
    socket.onerror = (event) => {
      if (!opened) this.close(connectError(event)); // otherwise a close event follows, with the code
    };
    socket.onclose = (event) => this.close(closeError(event));
    socket.onmessage = ({ data }: MessageEvent<string>) => {
      if (this.#closed) return;
      quietChecks = 0;
      this.#backlog.push(data);
      this.#backlogSize += data.length;
      if (this.#backlogSize > backlogLimit) this.close();
      this.#wake?.();
    };
    this.#watchdog = setInterval(() => {
      if (++quietChecks > 2) this.close(new ConnectionError('the server stopped answering'));
      else if (quietChecks === 2 && socket.readyState === socket.OPEN) socket.send(encode('ethpush_status', []));
    }, quietLimit);
    this.#signal = signal;
    signal.addEventListener('abort', this.#abort);
  }

  /** Gives every message that came before a failure, and then throws it. Undefined means closed from this side. */
  async read(): Promise<Envelope | undefined> {
    for (;;) {
      const text = this.#backlog.shift();
      if (text !== undefined) {
        this.#backlogSize -= text.length;
        return JSON.parse(text) as Envelope;
      }
      if (this.#failure) throw this.#failure;
      if (this.#closed) return undefined;
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
  }

  close(failure?: Error): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#failure = failure;
    clearInterval(this.#watchdog);
    this.#signal.removeEventListener('abort', this.#abort);
    this.#socket.close();
    this.#wake?.();
  }

  readonly #abort = (): void => this.close(new ConnectionError('aborted'));
}
