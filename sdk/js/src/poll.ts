// HTTP filters, for a server that has no reads.

import type { Params, Subscription } from './core/follow.js';
import { sleep } from './core/retry.js';
import type { Message } from './core/wire.js';

export type Call = (method: string, params: unknown[], signal?: AbortSignal) => Promise<unknown>;

/** The streams' own methods for a filter to poll. Early servers have only these. */
const newFilter: Record<string, string> = {
  transactionReceipts: 'eth_newTransactionReceiptFilter',
  accountUpdate: 'eth_newStorageUpdateFilter',
};

export async function pollFilter(call: Call, [stream, ...params]: Params, interval: number, signal: AbortSignal): Promise<Subscription> {
  const method = newFilter[stream];
  const id = await (method ? call(method, params) : call('ethpush_newFilter', [stream, ...params]));
  let reply: Message[] = []; // last first
  return {
    async next(cursor) {
      while (reply.length === 0) {
        // Every poll names the cursor: a browser or a proxy may lose a reply and repeat the request, with no error here.
        reply = ((await call('eth_getFilterChanges', cursor ? [id, cursor] : [id], signal)) as Message[]).reverse();
        if (reply.length === 0) await sleep(interval, signal);
      }
      return reply.pop();
    },
    close() {
      call('eth_uninstallFilter', [id]).catch(() => undefined); // the filter expires anyway
    },
  };
}
