import { numberToHex } from 'viem';
import type { Client, Hash, RpcTransactionReceipt } from 'viem';

import { EthpushError, toError } from './errors.js';
import { Follower } from './follow.js';
import type { Handler } from './follow.js';
import { formatMined, formatProgress, formatReceipt, formatUpdate } from './format.js';
import type { Message } from './format.js';
import { serversOf } from './server.js';
import type { Server, Subscription } from './server.js';
import type {
  MinedReceipt,
  Progress,
  StreamParameters,
  WaitForReceiptParameters,
  WatchAccountUpdatesParameters,
  WatchTransactionReceiptsParameters,
} from './types.js';

// viem's extend takes only types with an implicit index signature, which an interface lacks.
export type EthpushActions = {
  /** Delivers the receipts that match, resuming after any outage. Returns a function that stops it. */
  watchTransactionReceipts: (parameters: WatchTransactionReceiptsParameters) => () => void;
  /** Delivers the selected account changes, resuming after any outage. Returns a function that stops it. */
  watchAccountUpdates: (parameters: WatchAccountUpdatesParameters) => () => void;
  /** Resolves once the transaction's block has the finality, whether it is already mined or not. */
  waitForReceipt: (parameters: WaitForReceiptParameters) => Promise<MinedReceipt>;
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
    waitForReceipt: (parameters) => waitForReceipt(client, parameters),
  };
}

const receipts = { stream: 'transactionReceipts', newFilter: 'eth_newTransactionReceiptFilter', rest: [] };

/** Delivers the receipts that match, resuming after any outage. Returns a function that stops it. */
export function watchTransactionReceipts(client: Client, { onReceipt, ...parameters }: WatchTransactionReceiptsParameters): () => void {
  requireLists(parameters, 'addresses', 'transactionHashes');
  return watch(client, receipts, parameters, (message) => onReceipt(formatReceipt(message, client.chain)));
}

/** Delivers the selected account changes, resuming after any outage. Returns a function that stops it. */
export function watchAccountUpdates(client: Client, all: WatchAccountUpdatesParameters): () => void {
  requireLists(all, 'accounts', 'storageSlots', 'preKeccak256StorageKey');
  const { onUpdate, accounts, ...parameters } = all;
  const updates = { stream: 'accountUpdate', newFilter: 'eth_newStorageUpdateFilter', rest: [accounts ?? null] };
  return watch(client, updates, parameters, (message) => onUpdate(formatUpdate(message)));
}

/** A list that has yet to load must not become a subscription to the whole chain. */
function requireLists<T extends object>(parameters: T, ...keys: (keyof T & string)[]): void {
  for (const key of keys) {
    if (key in parameters && (parameters[key] === undefined || parameters[key] === null)) {
      throw new TypeError(`${key} is ${String(parameters[key])}: give a list, or leave the key out`);
    }
  }
}

function watch(
  client: Client,
  subscription: Omit<Subscription, 'filter'>,
  parameters: StreamParameters,
  onItem: (message: Message) => unknown,
): () => void {
  // All other keys go to the server, which names a misspelt one.
  const { cursor, fromBlock, finality, includeRemoved, pollingInterval, onProgress, onRetry, onError, ...filter } = parameters;
  const handle: Handler = async (message) => {
    const progress = formatProgress(message);
    await (progress ? onProgress?.(progress) : onItem(message));
    return 'next';
  };
  const stop = new AbortController();
  const follower = new Follower({ ...subscription, filter }, { cursor, fromBlock, finality, includeRemoved, onRetry }, handle, stop.signal);
  const running = follower.run(serversOf(client, pollingInterval));
  if (onError) running.catch((error: unknown) => onError(toError(error)));
  return () => stop.abort();
}

/**
 * Resolves once the transaction's block has the finality, whether it is already mined or not.
 *
 * It subscribes first, and then asks for the receipt once: the stream covers the
 * blocks after its first marker, and the question those up to it.
 */
export async function waitForReceipt(client: Client, parameters: WaitForReceiptParameters): Promise<MinedReceipt> {
  const { hash, finality, pollingInterval, signal = new AbortController().signal } = parameters;
  let raw: RpcTransactionReceipt | undefined;
  let settled = false;
  const handle: Handler = async (message, server) => {
    const progress = formatProgress(message);
    if (!progress) {
      raw = message as Message & RpcTransactionReceipt;
    } else if (!settled) {
      try {
        raw = await minedBy(server, hash, progress, signal);
      } catch (error) {
        if (error instanceof EthpushError && (error.code === -32601 || error.code === -32602)) throw error;
        return 'again';
      }
      settled = true;
    }
    return raw ? 'done' : 'next';
  };
  const subscription = { ...receipts, filter: { transactionHashes: [hash] } };
  await new Follower(subscription, { finality, includeRemoved: false }, handle, signal).run(serversOf(client, pollingInterval));
  if (!raw) throw signal.reason;
  return formatMined(raw, client.chain);
}

/**
 * Returns the receipt if it is in the marker's block or an ancestor. The node answers for its own chain, which
 * may lag the marker or have left it, so its answer counts only if it has that block both before and after.
 */
async function minedBy(server: Server, hash: Hash, marker: Progress, signal: AbortSignal): Promise<RpcTransactionReceipt | undefined> {
  const checkCanonical = async (): Promise<void> => {
    const block = (await server.call('eth_getBlockByNumber', [numberToHex(marker.blockNumber), false], signal)) as { hash: Hash } | null;
    if (block?.hash !== marker.blockHash) throw new Error('the node and the server are on different blocks');
  };
  await checkCanonical();
  const receipt = (await server.call('eth_getTransactionReceipt', [hash], signal)) as RpcTransactionReceipt | null;
  await checkCanonical();
  return receipt?.blockNumber && BigInt(receipt.blockNumber) <= marker.blockNumber ? receipt : undefined;
}
