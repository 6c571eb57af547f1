import { numberToHex } from 'viem';
import type { Address, Client } from 'viem';

import { toError } from './core/errors.js';
import { follow } from './core/follow.js';
import type { Params, Verdict } from './core/follow.js';
import type { Message } from './core/wire.js';
import { formatProgress, formatReceipt, formatTransfer, formatUpdate } from './format.js';
import { addToList, deleteList, getList, getLists, removeFromList } from './lists.js';
import { serversOf } from './server.js';
import type {
  EditListParameters,
  ListEdit,
  ListInfo,
  ListParameters,
  StreamParameters,
  WatchAccountUpdatesParameters,
  WatchTransactionReceiptsParameters,
  WatchTransfersParameters,
} from './types.js';
import { waitActions } from './wait.js';
import type { WaitActions } from './wait.js';

// viem's extend takes only types with an implicit index signature, which an interface lacks.
export type EthpushActions = WaitActions & {
  /** Delivers the receipts that match, resuming after any outage. Returns a function that stops it. */
  watchTransactionReceipts: (parameters: WatchTransactionReceiptsParameters) => () => void;
  /** Delivers the selected account changes, resuming after any outage. Returns a function that stops it. */
  watchAccountUpdates: (parameters: WatchAccountUpdatesParameters) => () => void;
  /** Delivers the movements of ether and tokens that match, resuming after any outage. Returns a function that stops it. */
  watchTransfers: (parameters: WatchTransfersParameters) => () => void;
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
    ...waitActions(client),
    addToList: (parameters) => addToList(client, parameters),
    removeFromList: (parameters) => removeFromList(client, parameters),
    getList: (parameters) => getList(client, parameters),
    getLists: () => getLists(client),
    deleteList: (parameters) => deleteList(client, parameters),
  };
}

/** What a filter needs to be resumed. A marker every minute keeps a quiet stream's cursor within what is retained. */
const resumable = (progress?: number) => ({ includeCursor: true, progress: progress ?? 60 });

/** Delivers the receipts that match, resuming after any outage. Returns a function that stops it. */
export function watchTransactionReceipts(client: Client, { onReceipt, ...parameters }: WatchTransactionReceiptsParameters): () => void {
  requireLists(parameters, 'addresses', 'transactionHashes');
  return watch(client, 'transactionReceipts', parameters, [], (message) => onReceipt(formatReceipt(message, client.chain)));
}

/** Delivers the selected account changes, resuming after any outage. Returns a function that stops it. */
export function watchAccountUpdates(client: Client, all: WatchAccountUpdatesParameters): () => void {
  requireLists(all, 'accounts', 'storageSlots', 'preKeccak256StorageKey');
  const { onUpdate, accounts, ...parameters } = all;
  return watch(client, 'accountUpdate', parameters, [accounts ?? null], (message) => onUpdate(formatUpdate(message)));
}

/** Delivers the movements of ether and tokens that match, resuming after any outage. Returns a function that stops it. */
export function watchTransfers(client: Client, { onTransfer, ...parameters }: WatchTransfersParameters): () => void {
  requireLists(parameters, 'addresses', 'kinds', 'tokens');
  return watch(client, 'transfers', parameters, [], (message) => onTransfer(formatTransfer(message)));
}

/** A list that has yet to load must not become a subscription to the whole chain. */
function requireLists<T extends object>(parameters: T, ...keys: (keyof T & string)[]): void {
  for (const key of keys) {
    if (key in parameters && (parameters[key] === undefined || parameters[key] === null)) {
      throw new TypeError(`${key} is ${String(parameters[key])}: give a list, or leave the key out`);
    }
  }
}

/** `rest` are the parameters of eth_subscribe that follow the filter. */
function watch(client: Client, stream: string, parameters: StreamParameters, rest: unknown[], onItem: (message: Message) => unknown): () => void {
  // All other keys go to the server, which names a misspelt one.
  const { cursor, fromBlock, includeRemoved = true, pollingInterval, onProgress, onRetry, onError, ...filter } = parameters;
  const onMessage = async (message: Message): Promise<Verdict> => {
    const progress = formatProgress(message);
    await (progress ? onProgress?.(progress) : onItem(message));
    return 'next';
  };
  const stop = new AbortController();
  // Being async, this passes a bad fromBlock to onError like any other error.
  const run = async (): Promise<void> => {
    const start = cursor || fromBlock === undefined ? {} : { fromBlock: numberToHex(fromBlock) };
    const params: Params = [stream, { ...filter, ...start, includeRemoved, ...resumable(filter.progress) }, ...rest];
    await follow(serversOf(client, pollingInterval), params, { cursor, onMessage, onRetry, signal: stop.signal });
  };
  const running = run();
  if (onError) running.catch((error: unknown) => onError(toError(error)));
  return () => stop.abort();
}
