// Finds the transaction that used a nonce. client/nonce.go mirrors it.

import { isAddressEqual, numberToHex, zeroAddress } from 'viem';
import type { Address, Hash, Hex, RpcTransactionReceipt } from 'viem';

import { EthpushError } from './core/errors.js';
import { follow } from './core/follow.js';
import type { Params, Verdict } from './core/follow.js';
import type { Message } from './core/wire.js';
import { authorizes, hasAccountNonce, OtherBranchError, outcomeOf } from './node.js';
import type { AccountNonce, BlockId, Node, Outcome, RpcTransaction } from './node.js';

/** A hash names the block as EIP-1898 does, so that no other block's state can answer for it. */
type BlockParam = Hex | 'latest' | { blockHash: Hash };

export class NonceSearch {
  readonly #node: Node;
  readonly #nonce: AccountNonce;
  /** The transaction that was waited for, if any. */
  readonly #likely: Hash | undefined;

  constructor(node: Node, nonce: AccountNonce, likely: Hash | undefined) {
    this.#node = node;
    this.#nonce = nonce;
    this.#likely = likely;
  }

  /** For a nonce that is used as of the block. It tries the cheapest ways first. */
  find(used: BlockId): Promise<Outcome> {
    return this.#node.onBranch(used, async () => {
      const found = (this.#likely && (await this.#node.mined(this.#likely))) ?? (await this.#inState(used.number));
      return found.receipt ? found : ((await this.#inIndex()) ?? (await this.#inJournal(found.block.number)) ?? found);
    });
  }

  /** Undefined if the node lacks the block's state. */
  async usedAt(block: BlockParam): Promise<boolean | undefined> {
    const next = await this.#nextAt(block);
    return next === undefined ? undefined : next > this.#nonce.value;
  }

  /** The account's next nonce after a block, if the node has that state. */
  async #nextAt(block: BlockParam): Promise<number | undefined> {
    try {
      const next = await this.#node.call<Hex>('eth_getTransactionCount', this.#nonce.from, block);
      return next === null ? undefined : Number(next);
    } catch (error) {
      if (saysNoState(error)) return undefined;
      throw error;
    }
  }

  /**
   * Looks in the first block whose state shows the nonce as used. That is
   * most often the last, so it steps back ever further, and then bisects.
   */
  async #inState(used: number): Promise<Outcome> {
    let low = 0; // that block is in [low, used]
    let before: number | undefined; // the next nonce after block low-1, if the node has that state
    for (let step = 1; low < used; step *= 2) {
      const probe = used - Math.min(step, Math.ceil((used - low) / 2));
      const next = await this.#nextAt(numberToHex(probe));
      if (next !== undefined && next > this.#nonce.value) used = probe;
      else [low, before] = [probe + 1, next];
    }
    const { transactions, ...block } = await this.#node.block(used, true);
    const found = await this.#among(transactions, before);
    return found && !(await this.#skipped(found)) ? found : { block };
  }

  /**
   * Whether an authorization that looks valid left no trace. A delegated account also
   * uses a nonce when its code creates a contract, and no block's body shows that.
   */
  async #skipped({ delegate, block }: Outcome): Promise<boolean> {
    if (!delegate) return false;
    const next = await this.#nextAt({ blockHash: block.hash });
    if (next !== undefined && next > this.#nonce.value + 1) return false; // a later authorization may have set the code
    const code = await this.#node.call<Hex>('eth_getCode', this.#nonce.from, { blockHash: block.hash });
    return code !== (delegate === zeroAddress ? '0x' : `0xef0100${delegate.slice(2).toLowerCase()}`);
  }

  /** Uses a method that only some nodes have. */
  async #inIndex(): Promise<Outcome | undefined> {
    const { from, value } = this.#nonce;
    const tx = await this.#node.call<RpcTransaction>('eth_getTransactionBySenderAndNonce', from, numberToHex(value)).catch((error: unknown) => {
      if (!(error instanceof EthpushError)) throw error;
    });
    return tx?.blockHash ? this.#among([tx]) : undefined;
  }

  /**
   * Bisects the account's own transactions, which the server may have for
   * longer than the node has state. Their receipts don't say their nonces.
   */
  async #inJournal(used: number): Promise<Outcome | undefined> {
    let hashes = await this.#sentUpTo(used);
    let last: RpcTransaction | undefined; // whose nonce is not above the one sought
    while (hashes.length > 0) {
      const middle = Math.floor(hashes.length / 2);
      const tx = await this.#node.call<RpcTransaction>('eth_getTransactionByHash', hashes[middle]);
      if (!tx?.blockHash) hashes = hashes.slice(middle + 1); // too old for the node's index
      else if (Number(tx.nonce) <= this.#nonce.value) [last, hashes] = [tx, hashes.slice(middle + 1)];
      else hashes = hashes.slice(0, middle);
    }
    return last && this.#among([last]);
  }

  /** The hashes of the account's transactions, from the journal's oldest block to the given one. */
  async #sentUpTo(block: number): Promise<Hash[]> {
    const { server, signal } = this.#node;
    const oldest = (await this.#node.call<{ oldest: Hex | null }>('ethpush_status'))?.oldest;
    if (!oldest || Number(oldest) > block) return [];
    const hashes: Hash[] = [];
    const onMessage = (message: Message): Verdict => {
      if (message.progress) return Number(message.progress.blockNumber) < block ? 'next' : 'done';
      hashes.push((message as Message & RpcTransactionReceipt).transactionHash);
      return 'next';
    };
    const params: Params = ['transactionReceipts', { addresses: [{ from: this.#nonce.from }], fromBlock: oldest, includeCursor: true, progress: 1 }];
    await follow([server], params, { onMessage, signal });
    return hashes;
  }

  /**
   * Follows the account's nonce through mined transactions, as the EVM did, from `next` if that is known.
   * A transaction's own nonce is used first, and then those of its valid authorizations, in order.
   */
  async #among(txs: RpcTransaction[], next?: number): Promise<Outcome | undefined> {
    const { from, value } = this.#nonce;
    for (const tx of txs) {
      if (isAddressEqual(tx.from, from) && hasAccountNonce(tx)) {
        if (Number(tx.nonce) === value) return this.#usedBy(tx);
        next = Number(tx.nonce) + 1;
      }
      for (const authorization of tx.authorizationList ?? []) {
        if (next === undefined || !(await authorizes(tx, authorization, { from, value: next }))) continue;
        if (next === value) return this.#usedBy(tx, authorization.address);
        next++;
      }
    }
    return undefined;
  }

  async #usedBy(tx: RpcTransaction, delegate?: Address): Promise<Outcome> {
    let found = await this.#node.mined(tx.hash);
    if (!found) { // a node may have a block that its index of transactions leaves out
      const receipts = await this.#node.call<RpcTransactionReceipt[]>('eth_getBlockReceipts', tx.blockHash);
      found = receipts?.filter((receipt) => receipt.transactionHash === tx.hash).map(outcomeOf)[0];
    }
    if (!found || (tx.blockHash && found.block.hash !== tx.blockHash)) throw new OtherBranchError();
    return { ...found, tx, delegate };
  }
}

/** Takes any refusal for that, since nodes share no code for it, but for those known to mean something else. */
function saysNoState(error: unknown): boolean {
  if (!(error instanceof EthpushError) || error.code === -32601 || error.code === -32005) return false;
  return error.code !== -32603 || error.message.includes('pruned');
}
