// The servers behind a viem client.

import type { Client, Transport } from 'viem';

import type { Server } from './core/follow.js';
import { pollingServer } from './poll.js';
import { socketServer } from './socket.js';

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
