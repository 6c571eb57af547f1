// Subscriptions, each on a WebSocket of its own. viem's shared socket won't do:
// it subscribes again with the first parameters, and gives up after ten seconds.

import { WebSocket } from 'isows';

import { ConnectionError, httpError } from './core/errors.js';
import type { Server } from './core/follow.js';
import { sleep } from './core/retry.js';
import { connectError, request, Socket } from './core/socket.js';

const limits = { silenceTimeout: 45_000, maxBacklog: 4 * 1024 * 1024 };

/**
 * `findUrl` connects viem's own socket, which is the only way to learn the URL from its transport.
 * With `waitForServer`, it matters whether a socket that failed was refused.
 */
export function socketServer(findUrl: () => Promise<string>, waitForServer: boolean): Server {
  let url: string | undefined;
  const explain = async (error: unknown, signal: AbortSignal): Promise<never> => {
    const hidden = waitForServer && error instanceof ConnectionError && !error.status;
    throw (hidden && url && (await askWhyRefused(url, signal))) || error;
  };
  const connect = async (signal: AbortSignal): Promise<Socket> => {
    url ??= await findUrl().catch((event: { target?: { url?: string } }) => {
      url = event.target?.url; // viem is asked only once, as it goes on retrying each socket that failed
      return explain(connectError(event), signal);
    });
    signal.throwIfAborted();
    const socket = new Socket(new WebSocket(url), limits);
    const close = (): void => socket.close();
    signal.addEventListener('abort', close);
    void socket.closed.then(() => signal.removeEventListener('abort', close));
    await socket.opened.catch((error: unknown) => explain(error, signal));
    return socket;
  };
  return {
    async call(method, params, signal) {
      const socket = await connect(signal);
      return socket.call(method, params).finally(() => socket.close());
    },
    async subscribe(params, signal) {
      const socket = await connect(signal);
      try {
        const { next } = await socket.subscribe(params);
        return { next, close: () => socket.close() };
      } catch (error) {
        socket.close();
        throw error;
      }
    },
  };
}

/** Browsers and Node 22 hide the status of a handshake that failed. The same URL over HTTP shows that of a wrong key. */
async function askWhyRefused(url: string, signal: AbortSignal): Promise<ConnectionError | undefined> {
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
