// The servers behind a viem client, as two kinds of one thing.

import type { Client, Transport } from 'viem';

import type { Message } from './format.js';
import { pollingServer } from './poll.js';
import { socketServer } from './socket.js';

export interface Subscription {
  /** The first parameter of eth_subscribe. */
  stream: string;
  /** The method that creates the same as a filter to poll. */
  newFilter: string;
  filter: object;
  /** The parameters after the filter. */
  rest: unknown[];
}

/** One accepted subscription or filter. */
export interface Feed {
  /**
   * Waits for the message after `cursor`. Resolves to undefined if the feed was
   * given up because the caller is slow, and is to be opened again.
   */
  next(cursor: string | undefined): Promise<Message | undefined>;
  close(): void;
}

export interface Server {
  open(subscription: Subscription, signal: AbortSignal): Promise<Feed>;
  call(method: string, params: unknown[], signal: AbortSignal): Promise<unknown>;
}

/** What viem's webSocket and fallback transports add to a transport. */
interface TransportValue {
  getRpcClient?: () => Promise<{ url: string }>;
  transports?: ReturnType<Transport>[];
}

/** Returns one server for each transport, and so several for viem's `fallback`. */
export function serversOf(client: Client, pollingInterval = client.pollingInterval): Server[] {
  const expand = (request: Client['request'], { transports, getRpcClient }: TransportValue = {}): Server[] => {
    if (transports) return transports.flatMap((transport) => expand(transport.request, transport.value));
    return [getRpcClient ? socketServer(async () => (await getRpcClient()).url) : pollingServer(request, pollingInterval)];
  };
  return expand(client.request, client.transport as TransportValue);
}
