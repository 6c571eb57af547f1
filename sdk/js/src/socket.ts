// Subscriptions, each on a WebSocket of its own. viem's shared socket won't do:
// it subscribes again with the first parameters, and gives up after ten seconds.

import { WebSocket } from 'isows';

import type { Server } from './core/follow.js';
import { connectError, Socket } from './core/socket.js';

const limits = { silenceTimeout: 45_000, maxBacklog: 4 * 1024 * 1024 };

/** `findUrl` connects viem's own socket, which is the only way to learn the URL from its transport. */
export function socketServer(findUrl: () => Promise<string>): Server {
  let url: string | undefined;
  const connect = async (signal: AbortSignal): Promise<Socket> => {
    url ??= await findUrl().catch((event: unknown) => {
      throw connectError(event);
    });
    signal.throwIfAborted();
    const socket = new Socket(new WebSocket(url), limits);
    const close = (): void => socket.close();
    signal.addEventListener('abort', close);
    void socket.closed.then(() => signal.removeEventListener('abort', close));
    await socket.opened;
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
