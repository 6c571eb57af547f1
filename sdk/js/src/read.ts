// The actions that read history, a page at a time.

import { numberToHex } from 'viem';
import type { Client } from 'viem';

import { EthpushError, methodNotFound } from './core/errors.js';
import { follow } from './core/follow.js';
import type { Params, Server, Verdict } from './core/follow.js';
import { sleep } from './core/retry.js';
import type { Message, Page as WirePage } from './core/wire.js';
import { formatLog, formatReceipt, formatTransfer, formatUpdate } from './format.js';
import { logsRequest, receiptsRequest, resumable, transfersRequest, updatesRequest } from './request.js';
import { serversOf } from './server.js';
import type { AccountFilter, AccountUpdate, Log, LogFilter, Page, ReadParameters, Receipt, ReceiptFilter, Transfer, TransferFilter } from './types.js';

type Pages<T> = AsyncIterableIterator<Page<T>>;

export type ReadActions = {
  /** Yields the receipts that match, a page at a time, until there are no more. */
  readTransactionReceipts: (parameters: ReceiptFilter & ReadParameters) => Pages<Receipt>;
  /** Yields the selected account changes, a page at a time, until there are no more. */
  readAccountUpdates: (parameters: AccountFilter & ReadParameters) => Pages<AccountUpdate>;
  /** Yields the movements of ether and tokens that match, a page at a time, until there are no more. */
  readTransfers: (parameters: TransferFilter & ReadParameters) => Pages<Transfer>;
  /** Yields the logs that match, a page at a time, until there are no more. */
  readLogs: (parameters: LogFilter & ReadParameters) => Pages<Log>;
};

/** The part of `ethpushActions` that reads. */
export function readActions(client: Client): ReadActions {
  return {
    readTransactionReceipts: (parameters) => readTransactionReceipts(client, parameters),
    readAccountUpdates: (parameters) => readAccountUpdates(client, parameters),
    readTransfers: (parameters) => readTransfers(client, parameters),
    readLogs: (parameters) => readLogs(client, parameters),
  };
}

/** Yields the receipts that match, a page at a time, until there are no more. */
export function readTransactionReceipts(client: Client, parameters: ReceiptFilter & ReadParameters): Pages<Receipt> {
  return pages(client, receiptsRequest(parameters), (message) => formatReceipt(message, client.chain));
}

/** Yields the selected account changes, a page at a time, until there are no more. */
export function readAccountUpdates(client: Client, parameters: AccountFilter & ReadParameters): Pages<AccountUpdate> {
  return pages(client, updatesRequest(parameters), formatUpdate);
}

/** Yields the movements of ether and tokens that match, a page at a time, until there are no more. */
export function readTransfers(client: Client, parameters: TransferFilter & ReadParameters): Pages<Transfer> {
  return pages(client, transfersRequest(parameters), formatTransfer);
}

/** Yields the logs that match, a page at a time, until there are no more. */
export function readLogs(client: Client, parameters: LogFilter & ReadParameters): Pages<Log> {
  return pages(client, logsRequest(parameters), formatLog);
}

/** Each page is a stream of one message, and so is retried as any stream is. Nothing stays open between pages. */
async function* pages<T>(client: Client, [stream, parameters, ...rest]: Params, format: (item: Message) => T): Pages<T> {
  const { toBlock, waitForServer, onRetry, signal = new AbortController().signal, ...filter } = parameters as ReadParameters;
  const end = { toBlock: toBlock === undefined || typeof toBlock === 'string' ? toBlock : numberToHex(toBlock), progress: undefined };
  const params: Params = [stream, { ...resumable(filter), ...end }, ...rest];
  let servers = serversOf(client, undefined, waitForServer).map(paging);
  let { cursor } = filter;
  for (let accepted = false; ; accepted = true) {
    let page: WirePage | undefined;
    const onMessage = (message: Message, server: Server): Verdict => {
      page = message as WirePage;
      servers = [server, ...servers.filter((other) => other !== server)];
      return 'done';
    };
    await follow(servers, params, { cursor, accepted, waitForServer, onMessage, onRetry, signal });
    if (!page) throw signal.reason;
    yield { items: page.items.map(format), cursor: page.cursor, blockNumber: BigInt(page.blockNumber), more: page.more };
    if (!page.more) return;
    if (page.cursor === cursor) await sleep(client.pollingInterval, signal);
    cursor = page.cursor;
  }
}

/** Makes a server's subscriptions reads. */
function paging({ call }: Server): Server {
  return {
    call,
    async subscribe(params, signal) {
      const page = await call('ethpush_read', params, signal).catch((error: unknown) => {
        // The code is also that of a key which may not name lists.
        if (!methodNotFound(error) || !error.message.includes('ethpush_read')) throw error;
        throw new EthpushError({ code: error.code, message: 'reading needs a newer ethpush server, with ethpush_read: upgrade it, or watch from a block' });
      });
      return { next: () => Promise.resolve((page ?? {}) as WirePage), close() {} };
    },
  };
}
