// One stream, across any number of connections and servers.

import { numberToHex } from 'viem';

import { ConnectionError, EthpushError, retryable, toError } from './errors.js';
import type { Message } from './format.js';
import type { Server, Subscription } from './server.js';
import { sleep } from './sleep.js';
import type { StreamParameters } from './types.js';

/**
 * Takes a message. 'again' asks for a new subscription that starts before this
 * message, and 'done' ends the stream.
 */
export type Handler = (message: Message, server: Server) => Promise<'next' | 'again' | 'done'>;

/** Why one connection ended. `working` says that the server is up, or soon will be. */
interface Setback {
  error: Error;
  working: boolean;
}

/** Seconds between the markers that keep an idle stream's cursor within what is retained. */
const progressInterval = 5;

export class Follower {
  /** Of the last message that the handler finished with. The first marker gives one before any item does. */
  #cursor: string | undefined;
  #accepted = false;
  /** Where a server last ended the subscription. */
  #endedAt: { cursor: string | undefined } | undefined;

  constructor(
    private readonly subscription: Subscription,
    private readonly parameters: Pick<StreamParameters, 'cursor' | 'fromBlock' | 'finality' | 'includeRemoved' | 'onRetry'>,
    private readonly handle: Handler,
    private readonly signal: AbortSignal,
  ) {
    this.#cursor = parameters.cursor;
  }

  /** Resolves when the handler is done or the signal aborts, and rejects with an error that no server gets past. */
  async run(servers: Server[]): Promise<void> {
    // One server's refusal is not the last word: another may retain more, or have
    // seen the cursor's branch. Each gets one try from the same place.
    let refusal: Error | undefined;
    let tried = 0;
    let pause = 0;
    for (;;) {
      for (const server of servers) {
        const before = this.#cursor;
        const setback = await this.#runOn(server);
        if (!setback || this.signal.aborted) return;
        if (this.#cursor !== before) [refusal, tried, pause] = [undefined, 0, 0];

        const { error, working } = setback;
        if (!retryable(error, this.#accepted)) refusal = error instanceof EthpushError ? error : (refusal ?? error);
        else if (working) [refusal, tried] = [undefined, 0];
        if (refusal) {
          if (++tried === servers.length) throw refusal;
          continue;
        }
        this.parameters.onRetry?.(error);
        pause = Math.min(Math.max(2 * pause, 100), 5000);
        // The jitter spreads out the clients of a server that has just restarted.
        await sleep((pause * (1 + Math.random())) / 2, this.signal);
      }
    }
  }

  /** Follows the stream on one server until that fails. Only the handler's errors are thrown. */
  async #runOn(server: Server): Promise<Setback | undefined> {
    while (!this.signal.aborted) {
      const feed = await server.open(this.#request(), this.signal).catch(toError);
      if (feed instanceof Error) return { error: feed, working: feed instanceof EthpushError };
      this.#accepted = true;
      try {
        for (;;) {
          const message = await feed.next(this.#cursor).catch(toError);
          if (message instanceof Error) return { error: this.#interpret(message), working: true };
          if (!message || this.signal.aborted) break;
          if (!message.cursor) throw new Error('a notification has no cursor: check that this is an ethpush server');
          const verdict = await this.handle(message, server);
          if (verdict === 'done') return undefined;
          if (verdict === 'again') return { error: new ConnectionError('the node could not answer yet'), working: true };
          this.#cursor = message.cursor;
        }
      } finally {
        feed.close();
      }
    }
    return undefined;
  }

  #request(): Subscription {
    const { fromBlock, finality, includeRemoved = true } = this.parameters;
    const start = this.#cursor ? { cursor: this.#cursor } : fromBlock === undefined ? {} : { fromBlock: numberToHex(fromBlock) };
    const keys = { ...start, finality, includeRemoved, includeCursor: true, progress: progressInterval };
    return { ...this.subscription, filter: { ...this.subscription.filter, ...keys } };
  }

  /**
   * When a server ends a subscription, subscribing again from that place gets the error
   * with its data. The shorter one in the close frame is used only if that doesn't happen.
   */
  #interpret(error: Error): Error {
    if (!(error instanceof ConnectionError) || !error.ended) return error;
    if (this.#endedAt && this.#endedAt.cursor === this.#cursor) return error.ended;
    this.#endedAt = { cursor: this.#cursor };
    return error;
  }
}
