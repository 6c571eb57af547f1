// The servers behind a viem client, and a call to any of them.

import type { Client, Transport } from 'viem';

import { EthpushError } from './core/errors.js';
import type { Server } from './core/follow.js';
import { httpServer } from './http.js';
import { socketServer } from './socket.js';

/** What viem's webSocket and fallback transports add to a transport. */
interface TransportValue {
  getRpcClient?: () => Promise<{ url: string }>;
  transports?: ReturnType<Transport>[];
}

/** Returns one server for each transport, and so several for viem's `fallback`. */
export function serversOf(client: Client, pollingInterval = client.pollingInterval, waitForServer = false): Server[] {
  const expand = (request: Client['request'], timeout: number | undefined, { transports, getRpcClient }: TransportValue = {}): Server[] => {
    if (transports) return transports.flatMap((transport) => expand(transport.request, transport.config.timeout, transport.value));
    if (getRpcClient) return [socketServer(async () => (await getRpcClient()).url, waitForServer)];
    return [httpServer(request, pollingInterval, timeout)];
  };
  return expand(client.request, client.transport.timeout, client.transport as TransportValue);
}

/** Tries each server in turn until one gives a result or a refusal. viem's `fallback` would go on after a refusal too. */
export async function callAny<T>(client: Client, method: string, params: unknown[]): Promise<T> {
  let failure: unknown;
  for (const server of serversOf(client)) {
    try {
      return (await server.call(method, params, new AbortController().signal)) as T;
    } catch (error) {
      if (error instanceof EthpushError && error.code !== -32603) throw error;
      failure = error;
    }
  }
  throw failure;
}
