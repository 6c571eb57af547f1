// A subscription made of reads that wait.

import { ConnectionError, methodNotFound, noCursor } from './core/errors.js';
import { atCursor } from './core/follow.js';
import type { Params, Server, Subscription } from './core/follow.js';
import { sleep } from './core/retry.js';
import type { Message, Page } from './core/wire.js';

/** In milliseconds. */
export interface Timing {
  /** How long a read may wait. */
  wait: number;
  /** The pause after a request that got nowhere. */
  interval: number;
}

/**
 * Holds one page at most. A server remembers nothing between reads, and ends each page with
 * a marker. So it is the reader that keeps track of which markers a subscription would have had.
 */
export class Reader implements Subscription {
  start: string | undefined;

  readonly #call: Server['call'];
  readonly #timing: Timing;
  readonly #signal: AbortSignal;
  /** With the next read's cursor. */
  #params: Params;
  /** Last first. */
  #unread: Message[] = [];
  /** Delays the read after one that got nowhere, should a server not wait. */
  #notBefore = 0;

  #started = false;
  #caughtUp = false;
  /** An item has come since the last marker. */
  #matched = false;
  #marker: { cursor: string; at: number } | undefined;

  constructor(call: Server['call'], params: Params, timing: Timing, signal: AbortSignal) {
    this.#call = call;
    this.#params = params;
    this.#timing = timing;
    this.#signal = signal;
  }

  /** Makes the first read. That doesn't wait, so the stream's position is fixed at once. */
  async open(): Promise<this> {
    // A read from a cursor has no opening marker, but one that may go nowhere ends with it.
    const { cursor } = await this.#read({ ...this.#nextRead(), wait: undefined, toBlock: this.#params[1].cursor ? '0x0' : undefined });
    if (!this.#started) this.start = cursor;
    return this;
  }

  async next(): Promise<Message | undefined> {
    while (this.#unread.length === 0) {
      if (this.#notBefore > performance.now()) await sleep(this.#notBefore - performance.now(), this.#signal);
      this.#signal.throwIfAborted();
      await this.#read(this.#nextRead()).catch((error: unknown) => {
        // Subscribing again chooses between reads and a filter again.
        throw methodNotFound(error) ? new ConnectionError('the server no longer takes this read') : error;
      });
    }
    return this.#unread.pop();
  }

  close(): void {}

  #nextRead(): ReadKeys {
    const wait = this.#timing.wait / 1000;
    // This gets the marker for the block before a start that is yet to come, as soon as there is one.
    if (!this.#started) return { progress: 0, limit: 1, wait };
    // A wait would hold back the marker that says it has caught up.
    return this.#caughtUp ? { wait } : {};
  }

  async #read(keys: ReadKeys): Promise<Page> {
    const began = performance.now();
    const [stream, filter, ...rest] = this.#params;
    const page = (await this.#call('ethpush_read', [stream, { ...filter, ...keys }, ...rest], this.#signal)) as Page | null;
    if (!page?.cursor) throw new Error(noCursor);
    this.#unread = page.items.filter((message) => this.#due(message)).reverse();
    if (page.cursor === filter.cursor && (keys.wait || page.more)) this.#notBefore = began + Math.min(this.#timing.interval, this.#timing.wait);
    this.#params = atCursor(this.#params, page.cursor);
    this.#caughtUp ||= this.#started && !page.more && !keys.toBlock;
    return page;
  }

  /** Whether a subscription would have sent the message. If so, it counts as sent. */
  #due({ progress, cursor }: Message): boolean {
    if (progress && this.#marker && !this.#matched) {
      const early = this.#caughtUp && performance.now() - this.#marker.at < 1000 * Number(this.#params[1].progress);
      if (early || cursor === this.#marker.cursor) return false;
    }
    this.#started = true;
    this.#matched = !progress;
    if (progress) this.#marker = { cursor, at: performance.now() };
    return true;
  }
}

interface ReadKeys {
  progress?: number;
  limit?: number;
  toBlock?: string | undefined;
  wait?: number | undefined;
}
