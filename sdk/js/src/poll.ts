// HTTP filters, through viem's own transport so that its headers and options apply.

import { http } from 'viem';
import type { Client, HttpTransportConfig } from 'viem';

import { ConnectionError, EthpushError, httpError } from './errors.js';
import type { Message } from './format.js';
import type { Server } from './server.js';
import { sleep } from './sleep.js';

/** What viem's http transport tells of itself. */
export interface HttpValue extends Pick<HttpTransportConfig, 'fetchOptions'> {
  url?: string;
}

/** viem's default limit for a reply, which is below the 16 MiB that a poll of a backlog may bring. */
const viemLimit = 10 * 1024 * 1024;

export function pollingServer(request: Client['request'], { url, fetchOptions }: HttpValue, interval: number): Server {
  const call = async (method: string, params: unknown[]): Promise<unknown> => {
    try {
      // viem must not retry: the first poll has no cursor, so repeating it could skip its reply.
      return await request({ method, params } as never, { retryCount: 0 });
    } catch (error) {
      if (url && causes(error).some(({ maxSize }) => maxSize === viemLimit)) {
        request = http(url, { fetchOptions, timeout: 60_000, maxResponseBodySize: 8 * viemLimit })({}).request;
        throw new ConnectionError("a poll's reply was over viem's default limit, which has been raised", 'busy');
      }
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
  message: string;
  shortMessage?: string;
  details?: string;
  code?: unknown;
  status?: number;
  maxSize?: number;
  data?: unknown;
  cause?: Wrapped;
}

function causes(error: unknown): Wrapped[] {
  return error ? [error as Wrapped, ...causes((error as Wrapped).cause)] : [];
}

/** Finds what went wrong under viem's errors, whose own messages quote the URL and so any key in it. */
function unwrap(error: unknown): Error {
  const outer = error as Wrapped;
  const summary = `${outer.shortMessage ?? outer.message} ${outer.details ?? ''}`.trim();
  let rpc: EthpushError | undefined;
  for (const inner of causes(error)) {
    if (inner.maxSize) {
      return new ConnectionError(`${summary} Give http() a maxResponseBodySize above the server's limit for a poll.`, 'refused');
    }
    if (inner.status) return httpError(inner.status, `HTTP ${inner.status}: ${summary}`);
    // viem's -1 stands for any error that it doesn't know, and a DOMException has a code too.
    if (typeof inner.code === 'number' && inner.code !== -1 && !(inner instanceof DOMException)) {
      rpc = new EthpushError({ code: inner.code, message: inner.message, data: inner.data });
    }
  }
  return rpc ?? new ConnectionError(summary);
}
