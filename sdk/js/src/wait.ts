import { isAddress } from 'viem';
import type { Address, Client, Hash, Hex } from 'viem';

import { formatMined } from './format.js';
import { does } from './node.js';
import type { Call, Outcome } from './node.js';
import { serversOf } from './server.js';
import type { MinedReceipt, StreamParameters } from './types.js';
import { Waiter } from './waiter.js';
import type { Known } from './waiter.js';

export interface WaitParameters extends Pick<StreamParameters, 'finality' | 'pollingInterval'> {
  /** Ends the wait, which has no limit of its own: pass `AbortSignal.timeout(ms)` for one. */
  signal?: AbortSignal | undefined;
}

export interface WaitForReceiptParameters extends WaitParameters {
  hash: Hash;
  /**
   * What you know of the transaction, as viem's `waitForTransactionReceipt` takes it. With it, a replacement
   * is found even if the node never showed the original. Only with `to`, `value` and `input` too can that be `repriced`.
   */
  replacement?: { from: Address; nonce: number; to?: Address | null | undefined; value?: bigint | undefined; input?: Hex | undefined } | undefined;
}

export interface WaitForNonceParameters extends WaitParameters {
  from: Address;
  nonce: number;
}

/** The transaction that used an account's nonce. */
export interface NonceUse {
  receipt: MinedReceipt;
  /** The nonce was not the transaction's own, but that of an EIP-7702 authorization in it. The transaction may then be anyone's. */
  authorization: boolean;
}

/**
 * `repriced` has the same recipient, value and data. `cancelled` goes to its own sender, with no value
 * and no data. `replaced` is any other transaction, or an authorization.
 */
export type ReplacementReason = 'repriced' | 'cancelled' | 'replaced';

/** Another transaction took the nonce of the one that was waited for. */
export class ReplacedError extends Error implements NonceUse {
  override readonly name = 'ReplacedError';
  /** Of the transaction that was waited for. */
  readonly hash: Hash;
  readonly reason: ReplacementReason;
  /** The other transaction's. */
  readonly receipt: MinedReceipt;
  readonly authorization: boolean;

  constructor(hash: Hash, reason: ReplacementReason, { receipt, authorization }: NonceUse) {
    super(`transaction ${hash} was ${reason} by ${authorization ? 'an authorization in ' : ''}transaction ${receipt.transactionHash}`);
    this.hash = hash;
    this.reason = reason;
    this.receipt = receipt;
    this.authorization = authorization;
  }
}

/** A nonce is used, and neither the node nor the server can say by which transaction. It may be the one that was waited for. */
export class NonceUsedError extends Error {
  override readonly name = 'NonceUsedError';
  readonly from: Address;
  readonly nonce: number;

  constructor(from: Address, nonce: number) {
    super(`nonce ${nonce} of ${from} is used, but the transaction that used it can't be found`);
    this.from = from;
    this.nonce = nonce;
  }
}

export type WaitActions = {
  /** Resolves once the transaction's block has the finality, whether it is already mined or not. Rejects with a `ReplacedError` if another takes its nonce. */
  waitForReceipt: (parameters: WaitForReceiptParameters) => Promise<MinedReceipt>;
  /** Resolves to whichever transaction uses an account's nonce, once its block has the finality. */
  waitForNonce: (parameters: WaitForNonceParameters) => Promise<NonceUse>;
};

/** The part of `ethpushActions` that waits for transactions. */
export function waitActions(client: Client): WaitActions {
  return {
    waitForReceipt: (parameters) => waitForReceipt(client, parameters),
    waitForNonce: (parameters) => waitForNonce(client, parameters),
  };
}

/**
 * Resolves once the transaction's block has the finality, whether it is already mined or not.
 *
 * If another transaction takes its nonce, it rejects with a `ReplacedError` once that one has the finality, or with a
 * `NonceUsedError`. Without `replacement`, the node must show the transaction at some time during the wait for
 * that, and it forgets one as soon as it has a replacement.
 */
export async function waitForReceipt(client: Client, parameters: WaitForReceiptParameters): Promise<MinedReceipt> {
  const { hash, replacement } = parameters;
  const { to, value, input } = replacement ?? {};
  const known: Known = {
    hash,
    nonce: replacement && accountNonce(replacement),
    call: to === undefined || value === undefined || input === undefined ? undefined : { to, value, input },
  };
  const [use, end] = await wait(client, known, parameters);
  if (use.receipt.transactionHash !== hash.toLowerCase()) throw new ReplacedError(hash, reason(known.call, end), use);
  return use.receipt;
}

/** Resolves to whichever transaction uses an account's nonce, once its block has the finality. Rejects with a `NonceUsedError` if that can't be found. */
export async function waitForNonce(client: Client, parameters: WaitForNonceParameters): Promise<NonceUse> {
  const [use] = await wait(client, { nonce: accountNonce(parameters) }, parameters);
  return use;
}

function accountNonce({ from, nonce }: { from: Address; nonce: number }): Known['nonce'] {
  if (!isAddress(from, { strict: false })) throw new TypeError(`from is ${String(from)}: give the sender's address`);
  if (!Number.isSafeInteger(nonce) || nonce < 0) throw new TypeError(`nonce is ${String(nonce)}: give a whole number, from 0`);
  return { from, value: nonce };
}

async function wait(client: Client, known: Known, { finality, pollingInterval, signal }: WaitParameters): Promise<[NonceUse, Outcome]> {
  const end = await new Waiter(serversOf(client, pollingInterval), known, finality).wait(signal);
  if (!end.receipt) throw new NonceUsedError(known.nonce!.from, known.nonce!.value);
  return [{ receipt: formatMined(end.receipt, client.chain), authorization: end.delegate !== undefined }, end];
}

function reason(call: Call | undefined, { tx, delegate }: Outcome): ReplacementReason {
  if (!tx || delegate) return 'replaced';
  if (call && does(tx, call)) return 'repriced';
  return does(tx, { to: tx.from, value: 0n, input: '0x' }) ? 'cancelled' : 'replaced';
}
