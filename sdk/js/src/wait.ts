import { numberToHex } from 'viem';
import type { Client, Hash, RpcTransactionReceipt } from 'viem';

import { EthpushError } from './core/errors.js';
import { follow } from './core/follow.js';
import type { Params, Server, Verdict } from './core/follow.js';
import type { Message } from './core/wire.js';
import { formatMined, formatProgress } from './format.js';
import { serversOf } from './server.js';
import type { MinedReceipt, Progress, StreamParameters } from './types.js';

export interface WaitForReceiptParameters extends Pick<StreamParameters, 'finality' | 'pollingInterval'> {
  hash: Hash;
  /** Ends the wait, which has no limit of its own: pass `AbortSignal.timeout(ms)` for one. */
  signal?: AbortSignal | undefined;
}

export type WaitActions = {
  /** Resolves once the transaction's block has the finality, whether it is already mined or not. */
  waitForReceipt: (parameters: WaitForReceiptParameters) => Promise<MinedReceipt>;
};

/** The part of `ethpushActions` that waits for transactions. */
export function waitActions(client: Client): WaitActions {
  return { waitForReceipt: (parameters) => waitForReceipt(client, parameters) };
}

/**
 * Resolves once the transaction's block has the finality, whether it is already mined or not.
 *
 * It subscribes first, and then asks for the receipt once: the stream covers the
 * blocks after its first marker, and the call those up to it.
 */
export async function waitForReceipt(client: Client, parameters: WaitForReceiptParameters): Promise<MinedReceipt> {
  const { hash, finality, pollingInterval, signal = new AbortController().signal } = parameters;
  let raw: RpcTransactionReceipt | undefined;
  let asked = false;
  const onMessage = async (message: Message, server: Server): Promise<Verdict> => {
    const progress = formatProgress(message);
    if (!progress) {
      raw = message as Message & RpcTransactionReceipt;
    } else if (!asked) {
      try {
        raw = await minedBy(server, hash, progress, signal);
      } catch (error) {
        if (error instanceof EthpushError && (error.code === -32601 || error.code === -32602)) throw error;
        return 'again';
      }
      asked = true;
    }
    return raw ? 'done' : 'next';
  };
  const params: Params = ['transactionReceipts', { transactionHashes: [hash], finality, includeRemoved: false, includeCursor: true, progress: 60 }];
  await follow(serversOf(client, pollingInterval), params, { onMessage, signal });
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
