// Subscriptions, each on a WebSocket of its own. viem's shared socket won't do:
// it subscribes again with the first parameters, and gives up after ten seconds.

import { WebSocket } from 'isows';

import { ConnectionError } from './core/errors.js';
import type { Server } from './core/follow.js';
import { askWhyRefused, connectError, Socket } from './core/socket.js';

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
