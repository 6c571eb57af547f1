// One wait, in two parts that run side by side. A stream brings the transaction's own receipt, and a marker
// for each block that has the finality. A check asks the node what had happened by the newest marker. No check
// relies on seeing every marker, and none that fails holds up the stream. client/waiter.go mirrors it.

import { isAddressEqual, zeroHash } from 'viem';
import type { Hash, RpcTransactionReceipt } from 'viem';

import { EthpushError, toError } from './core/errors.js';
import { follow } from './core/follow.js';
import type { Params, Server, Verdict } from './core/follow.js';
import { Backoff } from './core/retry.js';
import type { Message } from './core/wire.js';
import { callOf, hasAccountNonce, Node, OtherBranchError, outcomeOf } from './node.js';
import type { AccountNonce, BlockId, Call, Outcome, RpcTransaction } from './node.js';
import { NonceSearch } from './nonce.js';
import type { Finality } from './types.js';

// A transaction that the node hasn't shown is looked up at each marker, and
// after a pause without one. The longest is more than mainnet's block time.
const firstLookupPause = 250;
const longestLookupPause = 16_000;

/** What is known of the transaction. The waiter adds what it learns. */
export interface Known {
  hash?: Hash | undefined;
  nonce?: AccountNonce | undefined;
  call?: Call | undefined;
}

interface Marker extends BlockId {
  server: Server;
}

class OtherTransactionError extends TypeError {}

export class Waiter {
  readonly #servers: Server[];
  readonly #known: Known;
  readonly #finality: Finality | undefined;
  /** The caller gave only the hash. */
  readonly #byHash: boolean;
  readonly #stop = new AbortController();

  #newest: Marker | undefined;
  #onMoved: (() => void) | undefined;

  /** The node has shown the transaction. */
  #shown = false;
  /** It was not mined by some marker, so the stream will bring its receipt. */
  #asked = false;
  /** The node lacks the state of markers below this block. */
  #deepBelow = 0;
  /** It waits for the finality. */
  #found: Outcome | undefined;

  constructor(servers: Server[], known: Known, finality: Finality | undefined) {
    this.#servers = servers;
    this.#known = known;
    this.#finality = finality;
    this.#byHash = !known.nonce;
  }

  async wait(signal: AbortSignal | undefined): Promise<Outcome> {
    signal?.throwIfAborted();
    const stop = (): void => {
      this.#stop.abort(signal?.reason);
      this.#onMoved?.();
    };
    signal?.addEventListener('abort', stop);
    try {
      return await Promise.race([this.#stream(), this.#checkMarkers()]);
    } finally {
      signal?.removeEventListener('abort', stop);
      stop();
    }
  }

  async #stream(): Promise<Outcome> {
    const { signal } = this.#stop;
    let end: Outcome | undefined;
    const onMessage = (message: Message, server: Server): Verdict => {
      if (!message.progress) {
        end = outcomeOf(message as Message & RpcTransactionReceipt);
        return 'done';
      }
      const last = this.#newest;
      this.#newest = { number: Number(message.progress.blockNumber), hash: message.progress.blockHash, server };
      if (last?.hash !== this.#newest.hash) this.#onMoved?.();
      return 'next';
    };
    const transactionHashes = [this.#known.hash ?? zeroHash]; // which matches nothing
    const params: Params = ['transactionReceipts', { transactionHashes, finality: this.#finality, includeRemoved: false, includeCursor: true, progress: 0 }];
    await follow(this.#servers, params, { onMessage, signal });
    if (!end) throw signal.reason;
    return end;
  }

  async #checkMarkers(): Promise<Outcome> {
    let checked: Marker | undefined;
    for (let pauses = 0; ;) {
      const pause = this.#known.nonce || this.#shown ? undefined : Math.min(firstLookupPause * 2 ** pauses, longestLookupPause);
      if (this.#newest?.hash === checked?.hash && !(await this.#moves(pause))) pauses++;
      this.#stop.signal.throwIfAborted();
      checked = this.#newest;
      if (!checked) {
        await this.#lookUp(this.#node(pauses)).catch(() => undefined); // it is tried again, and the stream reports a server's refusal
        continue;
      }
      const end = await this.#checkUntilAnswered(checked);
      if (end) return end;
    }
  }

  /** Resolves to true at the next marker or the wait's end, and to false after the pause, if there is one. */
  #moves(pause: number | undefined): Promise<boolean> {
    this.#stop.signal.throwIfAborted();
    return new Promise((resolve) => {
      const timer = pause && setTimeout(() => resolve(false), pause);
      this.#onMoved = () => {
        clearTimeout(timer);
        resolve(true);
      };
    });
  }

  #node(turn: number): Node {
    return new Node(this.#servers[turn % this.#servers.length]!, this.#stop.signal);
  }

  /** Tries the first marker and the newest in turn: the first may have been abandoned, and a node that lags may never have the newest. */
  async #checkUntilAnswered(first: Marker): Promise<Outcome | undefined> {
    const { signal } = this.#stop;
    const backoff = new Backoff();
    for (let attempt = 0; ; attempt++) {
      const marker = attempt % 2 === 0 ? first : (this.#newest ?? first);
      try {
        return await this.#check(attempt < 2 ? new Node(marker.server, signal) : this.#node(Math.floor(attempt / 2)), marker);
      } catch (error) {
        // Once the stream is sure to bring the receipt, a wait by hash alone can do without the node.
        const optional = this.#asked && this.#byHash;
        if (error instanceof OtherTransactionError || (unsupported(error) && !optional)) throw error;
      }
      await backoff.wait(signal);
      signal.throwIfAborted();
    }
  }

  /** Resolves to the outcome if it is in the marker's block or an ancestor. */
  async #check(node: Node, marker: BlockId): Promise<Outcome | undefined> {
    const known = this.#known;
    const { hash } = known;
    let lookupError: Error | void = undefined;
    if (!this.#shown && (!known.nonce || (!known.call && hash && !this.#asked))) {
      lookupError = await this.#lookUp(node).catch(toError);
      if (lookupError instanceof OtherTransactionError) throw lookupError;
    }
    if (hash && !this.#asked) {
      const own = await node.onBranch(marker, () => node.mined(hash));
      if (own && own.block.number <= marker.number) return own;
      this.#asked = true;
    }
    if (!known.nonce) {
      if (lookupError) throw lookupError;
      return undefined;
    }
    const found = (this.#found ??= await this.#checkNonce(new NonceSearch(node, known.nonce, hash), node, marker));
    if (!found || found.block.number > marker.number) return undefined;
    await node.onBranch(marker, () => node.checkCanonical(found.block).catch((error: unknown) => {
      if (error instanceof OtherBranchError) this.#found = undefined; // a re-org has undone it
      throw error;
    }));
    return found;
  }

  /** Learns the transaction's sender, nonce and call, if the node has it. */
  async #lookUp(node: Node): Promise<void> {
    const known = this.#known;
    const tx = await node.call<RpcTransaction>('eth_getTransactionByHash', known.hash);
    if (!tx) return;
    const nonce = { from: tx.from, value: Number(tx.nonce) };
    if (known.nonce && (known.nonce.value !== nonce.value || !isAddressEqual(known.nonce.from, nonce.from))) {
      throw new OtherTransactionError(`the hash doesn't go with that sender and nonce: transaction ${tx.hash} has nonce ${nonce.value} of ${nonce.from}`);
    }
    this.#shown = true;
    if (hasAccountNonce(tx)) [known.nonce, known.call] = [nonce, callOf(tx)];
  }

  /**
   * Looks for the nonce's use, if there is one. If there is none, that takes one call.
   * It asks about the marker's block, or about the head if the node has pruned that state.
   */
  async #checkNonce(search: NonceSearch, node: Node, marker: BlockId): Promise<Outcome | undefined> {
    const deep = marker.number < this.#deepBelow;
    const used = await search.usedAt(deep ? 'latest' : { blockHash: marker.hash });
    if (used === false) return undefined;
    if (used && !deep) return search.find(marker);
    // A node that lags has no state for the marker either, but nor has it the block.
    const head = await node.onBranch(marker, () => node.block('latest'));
    this.#deepBelow = head.number;
    const usedAtHead = await search.usedAt({ blockHash: head.hash });
    if (usedAtHead === undefined) throw new Error("the node lacks the block's state");
    return usedAtHead ? search.find(head) : undefined;
  }
}

const unsupported = (error: unknown): boolean => error instanceof EthpushError && (error.code === -32601 || error.code === -32602);
