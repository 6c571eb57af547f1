// HTTP filters, through viem's own transport so that its headers and options apply.

import type { Client } from 'viem';

import { ConnectionError, EthpushError, httpError } from './errors.js';
import type { Message } from './format.js';
import type { Server } from './server.js';
import { sleep } from './sleep.js';

export function pollingServer(request: Client['request'], interval: number): Server {
  const call = async (method: string, params: unknown[]): Promise<unknown> => {
    try {
      // viem must not retry: the first poll has no cursor, so repeating it could skip its reply.
      return await request({ method, params } as never, { retryCount: 0 });
    } catch (error) {
      throw unwrap(error);
    }
  };
  return {
    call,
    async open({ newFilter, filter, rest }, signal) {
      const id = await call(newFilter, [filter, ...rest]);
      let reply: Message[] = []; // last first
      return {
        async next(cursor) {
          while (reply.length === 0) {
            signal.throwIfAborted();
            reply = ((await call('eth_getFilterChanges', cursor ? [id, cursor] : [id])) as Message[]).reverse();
            if (reply.length === 0) await sleep(interval, signal);
          }
          return reply.pop();
        },
        close() {
          call('eth_uninstallFilter', [id]).catch(() => undefined); // the filter expires anyway
        },
      };
    },
  };
}

interface Wrapped {
  name?: string;
  message: string;
  shortMessage?: string;
  details?: string;
  code?: unknown;
  status?: number;
  data?: unknown;
  cause?: Wrapped;
}

/** Finds what went wrong under viem's errors, whose own messages quote the URL and so any key in it. */
function unwrap(error: unknown): Error {
  const outer = error as Wrapped;
  const summary = `${outer.shortMessage ?? outer.message} ${outer.details ?? ''}`.trim();
  let rpc: EthpushError | undefined;
  for (let inner: Wrapped | undefined = outer; inner; inner = inner.cause) {
    if (inner.name === 'ResponseBodyTooLargeError') {
      return new ConnectionError(`${summary} A poll may bring 16 MiB: pass http() a larger maxResponseBodySize, or false.`, 'refused');
    }
    if (inner.status) return httpError(inner.status, `HTTP ${inner.status}: ${summary}`);
    // viem's -1 stands for any error that it doesn't know, and a DOMException has a code too.
    if (typeof inner.code === 'number' && inner.code !== -1 && !(inner instanceof DOMException)) {
      rpc = new EthpushError({ code: inner.code, message: inner.message, data: inner.data });
    }
  }
  return rpc ?? new ConnectionError(summary);
}
