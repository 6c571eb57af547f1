// The calls that a server passes on to its node. client/node.go mirrors it.

import { isAddressEqual, numberToHex } from 'viem';
import type { Address, Hash, Hex, RpcTransactionReceipt } from 'viem';
import { recoverAuthorizationAddress } from 'viem/utils';

import type { Server } from './core/follow.js';

export interface BlockId {
  number: number;
  hash: Hash;
}

export interface AccountNonce {
  from: Address;
  value: number;
}

/** What a transaction does, whatever it pays for gas. */
export interface Call {
  to: Address | null;
  value: bigint;
  input: Hex;
}

type RpcAuthorization = Record<'address' | 'chainId' | 'nonce' | 'r' | 's' | 'yParity', Hex>;

/** The fields that a wait needs. An L2's own transactions may lack some. */
export interface RpcTransaction {
  hash: Hash;
  blockHash?: Hash | null;
  chainId?: Hex | null;
  from: Address;
  nonce: Hex;
  nonceKey?: Hex | null;
  to?: Address | null;
  value?: Hex;
  input?: Hex;
  authorizationList?: RpcAuthorization[] | null;
}

/** How a wait ends. It has no receipt if the nonce's use can't be found. */
export interface Outcome {
  receipt?: RpcTransactionReceipt;
  /** Left out for the transaction that was waited for. */
  tx?: RpcTransaction;
  /** That of the authorization, if one used the nonce. */
  delegate?: Address | undefined;
  /** That of the receipt, or else one by which the nonce was used. */
  block: BlockId;
}

export class OtherBranchError extends Error {
  constructor() {
    super('the node and the server are on different blocks');
  }
}

/** The node behind one server. */
export class Node {
  readonly server: Server;
  readonly signal: AbortSignal;

  constructor(server: Server, signal: AbortSignal) {
    this.server = server;
    this.signal = signal;
  }

  async call<T>(method: string, ...params: unknown[]): Promise<T | null> {
    this.signal.throwIfAborted();
    return (await this.server.call(method, params, this.signal)) as T | null;
  }

  async block(numberOrTag: number | 'latest', full = false): Promise<BlockId & { transactions: RpcTransaction[] }> {
    const param = numberOrTag === 'latest' ? numberOrTag : numberToHex(numberOrTag);
    const block = await this.call<{ number: Hex; hash: Hash; transactions: RpcTransaction[] }>('eth_getBlockByNumber', param, full);
    if (!block) throw new OtherBranchError();
    return { number: Number(block.number), hash: block.hash, transactions: full ? block.transactions : [] };
  }

  async checkCanonical({ number, hash }: BlockId): Promise<void> {
    if ((await this.block(number)).hash !== hash) throw new OtherBranchError();
  }

  /**
   * Resolves to what `ask` does, if the node has the block both before and after.
   * The node answers for its own chain, which may lag the block or have left it.
   */
  async onBranch<T>(block: BlockId, ask: () => Promise<T>): Promise<T> {
    await this.checkCanonical(block);
    const answer = await ask();
    await this.checkCanonical(block);
    return answer;
  }

  async mined(hash: Hash): Promise<Outcome | undefined> {
    const receipt = await this.call<RpcTransactionReceipt>('eth_getTransactionReceipt', hash);
    return receipt?.blockNumber ? outcomeOf(receipt) : undefined;
  }
}

export const outcomeOf = (receipt: RpcTransactionReceipt): Outcome => ({ receipt, block: { number: Number(receipt.blockNumber), hash: receipt.blockHash } });

/** False where an account has several series of nonces, and this is not from the first. */
export const hasAccountNonce = (tx: RpcTransaction): boolean => BigInt(tx.nonceKey ?? 0) === 0n;

export const callOf = (tx: RpcTransaction): Call => ({ to: tx.to ?? null, value: BigInt(tx.value ?? 0), input: tx.input ?? '0x' });

export function does(tx: RpcTransaction, call: Call): boolean {
  const { to, value, input } = callOf(tx);
  return to?.toLowerCase() === call.to?.toLowerCase() && value === call.value && input.toLowerCase() === call.input.toLowerCase();
}

/** Half the order of secp256k1. EIP-7702 refuses a greater `s`, which viem would recover. */
const greatestS = 0x7fffffffffffffffffffffffffffffff5d576e7357a4501ddfe92f46681b20a0n;

/** Whether one of the transaction's authorizations is valid for an account that is at that nonce. */
export async function authorizes(tx: RpcTransaction, { address, r, s, ...numbers }: RpcAuthorization, at: AccountNonce): Promise<boolean> {
  const [chainId, nonce, yParity] = [Number(numbers.chainId), Number(numbers.nonce), Number(numbers.yParity)];
  if (nonce !== at.value || (chainId !== 0 && chainId !== Number(tx.chainId)) || yParity > 1 || BigInt(s) > greatestS) return false;
  const authority = await recoverAuthorizationAddress({ authorization: { address, chainId, nonce, r, s, yParity } }).catch(() => undefined);
  return authority !== undefined && isAddressEqual(authority, at.from);
}
