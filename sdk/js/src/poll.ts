// HTTP filters, through viem's own transport so that its headers and options apply.

import type { Client } from 'viem';

import { ConnectionError, EthpushError, httpError } from './core/errors.js';
import type { Server } from './core/follow.js';
import { sleep } from './core/retry.js';
import type { Message } from './core/wire.js';

/** The streams' own methods for a filter to poll. Early servers have only these. */
const newFilter: Record<string, string> = {
  transactionReceipts: 'eth_newTransactionReceiptFilter',
  accountUpdate: 'eth_newStorageUpdateFilter',
};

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
    async subscribe([stream, ...params], signal) {
      const method = newFilter[stream];
      const id = await (method ? call(method, params) : call('ethpush_newFilter', [stream, ...params]));
      let reply: Message[] = []; // last first
      return {
        async next(cursor) {
          while (reply.length === 0) {
            signal.throwIfAborted();
            // Every poll names the cursor: a browser or a proxy may lose a reply and repeat the request, with no error here.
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

interface ViemError {
  name?: string;
  message: string;
  shortMessage?: string;
  details?: string;
  code?: unknown;
  status?: number;
  data?: unknown;
  cause?: ViemError;
}

/** Finds what went wrong under viem's errors, whose own messages quote the URL and so any key in it. */
function unwrap(error: unknown): Error {
  const outer = error as ViemError;
  const summary = `${outer.shortMessage ?? outer.message} ${outer.details ?? ''}`.trim();
  let rpc: EthpushError | undefined;
  for (let inner: ViemError | undefined = outer; inner; inner = inner.cause) {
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
