// Calls and streams over HTTP, through viem's own transport so that its headers and options apply.

import type { Client } from 'viem';

import { ConnectionError, EthpushError, httpError, methodNotFound } from './core/errors.js';
import type { Server } from './core/follow.js';
import { pollFilter } from './poll.js';
import type { Call } from './poll.js';
import { Reader } from './reader.js';

/** Stays below the 30 seconds after which some proxies give up on a reply. */
const longestWait = 20_000;

/** `timeout` is the transport's. A custom one has none to show, and is taken to have viem's default. */
export function httpServer(request: Client['request'], interval: number, timeout = 10_000): Server {
  // Half of the timeout is left for the search and the reply.
  const wait = timeout > 0 ? Math.min(longestWait, timeout / 2) : longestWait;
  const call: Call = async (method, params, signal) => {
    signal?.throwIfAborted();
    // viem batches only calls that share a signal. With one of its own, a read that waits holds up no other.
    const own = new AbortController();
    const abort = (): void => own.abort();
    signal?.addEventListener('abort', abort);
    try {
      // viem must not retry: a first request has no cursor, so repeating it could skip its reply.
      return await request({ method, params } as never, { retryCount: 0, signal: signal && own.signal });
    } catch (error) {
      throw unwrap(error);
    } finally {
      signal?.removeEventListener('abort', abort);
    }
  };
  return {
    call,
    subscribe: (params, signal) => new Reader(call, params, { wait, interval }, signal).open().catch((error: unknown) => {
      // -32004 is viem's own refusal of a method that the transport's `methods` leave out.
      if (methodNotFound(error) || (error instanceof EthpushError && error.code === -32004)) return pollFilter(call, params, interval, signal);
      throw error;
    }),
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
      const advice = "A read may bring 8 MiB, and an older server's poll 16: pass http() a larger maxResponseBodySize, or false.";
      return new ConnectionError(`${summary} ${advice}`, 'refused');
    }
    if (inner.status) return httpError(inner.status, `HTTP ${inner.status}: ${summary}`);
    // viem's -1 stands for any error that it doesn't know, and a DOMException has a code too.
    if (typeof inner.code === 'number' && inner.code !== -1 && !(inner instanceof DOMException)) {
      rpc = new EthpushError({ code: inner.code, message: inner.message, data: inner.data });
    }
  }
  return rpc ?? new ConnectionError(summary);
}
