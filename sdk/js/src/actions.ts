import type { Address, Client } from 'viem';

import { toError } from './core/errors.js';
import { follow } from './core/follow.js';
import type { Params, Verdict } from './core/follow.js';
import type { Message } from './core/wire.js';
import { formatLog, formatProgress, formatReceipt, formatTransfer, formatUpdate } from './format.js';
import { addToList, deleteList, getList, getLists, removeFromList } from './lists.js';
import { readActions } from './read.js';
import type { ReadActions } from './read.js';
import { logsRequest, receiptsRequest, resumable, transfersRequest, updatesRequest } from './request.js';
import { serversOf } from './server.js';
import type {
  EditListParameters,
  ListEdit,
  ListInfo,
  ListParameters,
  StreamParameters,
  WatchAccountUpdatesParameters,
  WatchLogsParameters,
  WatchTransactionReceiptsParameters,
  WatchTransfersParameters,
} from './types.js';
import { waitActions } from './wait.js';
import type { WaitActions } from './wait.js';
import { webhookActions } from './webhooks.js';
import type { WebhookActions } from './webhooks.js';

// viem's extend takes only types with an implicit index signature, which an interface lacks.
export type EthpushActions = ReadActions & WaitActions & WebhookActions & {
  /** Delivers the receipts that match, resuming after any outage. Returns a function that stops it. */
  watchTransactionReceipts: (parameters: WatchTransactionReceiptsParameters) => () => void;
  /** Delivers the selected account changes, resuming after any outage. Returns a function that stops it. */
  watchAccountUpdates: (parameters: WatchAccountUpdatesParameters) => () => void;
  /** Delivers the movements of ether and tokens that match, resuming after any outage. Returns a function that stops it. */
  watchTransfers: (parameters: WatchTransfersParameters) => () => void;
  /** Delivers the logs that match, resuming after any outage. Returns a function that stops it. */
  watchLogs: (parameters: WatchLogsParameters) => () => void;
  /** Adds addresses, all or none, and makes the list if need be. Every block made after it resolves is matched against them. */
  addToList: (parameters: EditListParameters) => Promise<ListEdit>;
  /** Removes addresses, all or none, from a list that exists. */
  removeFromList: (parameters: EditListParameters) => Promise<ListEdit>;
  /** Yields a list's addresses in lower case, ascending. It reads a page at a time, so an edit made meanwhile may or may not show. */
  getList: (parameters: ListParameters) => AsyncIterableIterator<Address>;
  /** Resolves to the name and size of each of this client's lists. */
  getLists: () => Promise<ListInfo[]>;
  /** Deletes a list, and so ends the streams that name it. */
  deleteList: (parameters: ListParameters) => Promise<void>;
};

/**
 * Adds the actions to a viem client.
 * @example
 * const client = createPublicClient({ transport: webSocket(url) }).extend(ethpushActions);
 */
export function ethpushActions(client: Client): EthpushActions {
  return {
    watchTransactionReceipts: (parameters) => watchTransactionReceipts(client, parameters),
    watchAccountUpdates: (parameters) => watchAccountUpdates(client, parameters),
    watchTransfers: (parameters) => watchTransfers(client, parameters),
    watchLogs: (parameters) => watchLogs(client, parameters),
    ...readActions(client),
    ...waitActions(client),
    ...webhookActions(client),
    addToList: (parameters) => addToList(client, parameters),
    removeFromList: (parameters) => removeFromList(client, parameters),
    getList: (parameters) => getList(client, parameters),
    getLists: () => getLists(client),
    deleteList: (parameters) => deleteList(client, parameters),
  };
}

/** Delivers the receipts that match, resuming after any outage. Returns a function that stops it. */
export function watchTransactionReceipts(client: Client, { onReceipt, ...parameters }: WatchTransactionReceiptsParameters): () => void {
  return watch(client, receiptsRequest(parameters), (message) => onReceipt(formatReceipt(message, client.chain)));
}

/** Delivers the selected account changes, resuming after any outage. Returns a function that stops it. */
export function watchAccountUpdates(client: Client, { onUpdate, ...parameters }: WatchAccountUpdatesParameters): () => void {
  return watch(client, updatesRequest(parameters), (message) => onUpdate(formatUpdate(message)));
}

/** Delivers the movements of ether and tokens that match, resuming after any outage. Returns a function that stops it. */
export function watchTransfers(client: Client, { onTransfer, ...parameters }: WatchTransfersParameters): () => void {
  return watch(client, transfersRequest(parameters), (message) => onTransfer(formatTransfer(message)));
}

/** Delivers the logs that match, resuming after any outage. Returns a function that stops it. */
export function watchLogs(client: Client, { onLog, ...parameters }: WatchLogsParameters): () => void {
  return watch(client, logsRequest(parameters), (message) => onLog(formatLog(message)));
}

function watch(client: Client, [stream, parameters, ...rest]: Params, onItem: (message: Message) => unknown): () => void {
  const { progress, pollingInterval, waitForServer, onProgress, onRetry, onError, ...filter } = parameters as StreamParameters;
  const onMessage = async (message: Message): Promise<Verdict> => {
    const marker = formatProgress(message);
    await (marker ? onProgress?.(marker) : onItem(message));
    return 'next';
  };
  const stop = new AbortController();
  // Being async, this passes a bad start to onError like any other error.
  const run = async (): Promise<void> => {
    // A marker every minute keeps a quiet stream's cursor within what is retained.
    const params: Params = [stream, { ...resumable(filter), progress: progress ?? 60 }, ...rest];
    const servers = serversOf(client, pollingInterval, waitForServer);
    await follow(servers, params, { cursor: filter.cursor, waitForServer, onMessage, onRetry, signal: stop.signal });
  };
  const running = run();
  if (onError) running.catch((error: unknown) => onError(toError(error)));
  return () => stop.abort();
}
