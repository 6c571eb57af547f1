// The actions on the webhooks that a server keeps.

import { hexToBigInt, numberToHex } from 'viem';
import type { Client, Hex } from 'viem';

import { ConnectionError, EthpushError, toError } from './core/errors.js';
import type { Params, Server } from './core/follow.js';
import { logsRequest, receiptsRequest, resumable, transfersRequest, updatesRequest } from './request.js';
import { callAny, serversOf } from './server.js';
import type { AccountFilter, LogFilter, ReceiptFilter, StartParameters, TransferFilter } from './types.js';

/** A stream that the server posts to a URL. */
export interface Webhook {
  id: Hex;
  /** Any password is replaced by `xxxxx`. */
  url: string;
  /** The params of eth_subscribe. */
  request: unknown[];
  /** It is `retrying` if its last try failed, and `failed` if it can't go on until it is moved. */
  state: 'active' | 'retrying' | 'paused' | 'failed';
  /** The receiver has taken everything up to here. */
  cursor: string;
  /** The last whole block before the cursor. */
  blockNumber: bigint;
  lastError: string | null;
  nextAttempt: Date | null;
  /** Given only when the webhook is made, and when its secret is rotated. */
  secret?: string;
}

type StreamFilter =
  | ({ stream: 'transactionReceipts' } & ReceiptFilter)
  | ({ stream: 'accountUpdate' } & AccountFilter)
  | ({ stream: 'transfers' } & TransferFilter)
  | ({ stream: 'logs' } & LogFilter);

export type CreateWebhookParameters = StreamFilter & Omit<StartParameters, 'waitForServer' | 'onRetry'> & {
  /** The receiver's. */
  url: string;
  /** `whsec_` and then 24 to 64 bytes in base64. By default the server makes one. */
  secret?: string | undefined;
  /** Asks for progress markers, this many seconds apart while nothing matches. By default there are none, so a quiet webhook sends nothing. */
  progress?: number | undefined;
};

export interface WebhookParameters {
  id: Hex;
}

/** What is left out stays as it is. */
export interface UpdateWebhookParameters extends WebhookParameters {
  url?: string | undefined;
  paused?: boolean | undefined;
  /** This or `fromBlock` moves the webhook, to replay or to skip. What it then sends has new message IDs. */
  cursor?: string | undefined;
  fromBlock?: bigint | undefined;
  /** Makes a new secret, which the result has. The old one signs too for 24 hours. */
  rotateSecret?: boolean | undefined;
}

/** A call failed, and was not repeated because it may have taken effect. `getWebhooks` shows whether it did. */
export class OutcomeUnknownError extends Error {
  override readonly name = 'OutcomeUnknownError';

  constructor(cause: Error) {
    super(`the call may have taken effect: ${cause.message}`, { cause });
  }
}

export type WebhookActions = {
  /** Has the server post a stream to a URL. The result has the secret, which is not shown again. It is never repeated: see `OutcomeUnknownError`. */
  createWebhook: (parameters: CreateWebhookParameters) => Promise<Required<Webhook>>;
  /** Resolves to this client's webhooks, without their secrets. */
  getWebhooks: () => Promise<Webhook[]>;
  /** Changes a webhook, and resolves to it. A move or a rotation is never repeated: see `OutcomeUnknownError`. */
  updateWebhook: (parameters: UpdateWebhookParameters) => Promise<Webhook>;
  /** Deletes a webhook. */
  deleteWebhook: (parameters: WebhookParameters) => Promise<void>;
};

/** The part of `ethpushActions` that manages webhooks. */
export function webhookActions(client: Client): WebhookActions {
  return {
    createWebhook: (parameters) => createWebhook(client, parameters),
    getWebhooks: () => getWebhooks(client),
    updateWebhook: (parameters) => updateWebhook(client, parameters),
    deleteWebhook: (parameters) => deleteWebhook(client, parameters),
  };
}

const requests = new Map<string, (filter: object) => Params>([
  ['transactionReceipts', receiptsRequest],
  ['accountUpdate', updatesRequest],
  ['transfers', transfersRequest],
  ['logs', logsRequest],
]);

/** Has the server post a stream to a URL. The result has the secret, which is not shown again. It is never repeated: see `OutcomeUnknownError`. */
export async function createWebhook(client: Client, { url, secret, stream, ...parameters }: CreateWebhookParameters): Promise<Required<Webhook>> {
  const toRequest = requests.get(stream);
  if (!toRequest) throw new TypeError(`stream is ${stream}: give one of ${[...requests.keys()].join(', ')}`);
  const [, filter, ...rest] = toRequest(parameters);
  const request = [stream, { ...resumable(filter), cursor: parameters.cursor || undefined }, ...rest];
  return formatWebhook(await callOne(client, 'ethpush_createWebhook', [{ url, request, secret }])) as Required<Webhook>;
}

/** Resolves to this client's webhooks, without their secrets. */
export async function getWebhooks(client: Client): Promise<Webhook[]> {
  return (await callAny<WireWebhook[]>(client, 'ethpush_getWebhooks', [])).map(formatWebhook);
}

/** Changes a webhook, and resolves to it. A move or a rotation is never repeated: see `OutcomeUnknownError`. */
export async function updateWebhook(client: Client, { id, fromBlock, ...change }: UpdateWebhookParameters): Promise<Webhook> {
  const call = fromBlock !== undefined || change.cursor || change.rotateSecret ? callOne : callAny<WireWebhook>;
  return formatWebhook(await call(client, 'ethpush_updateWebhook', [id, { ...change, fromBlock: fromBlock === undefined ? undefined : numberToHex(fromBlock) }]));
}

/** Deletes a webhook. */
export async function deleteWebhook(client: Client, { id }: WebhookParameters): Promise<void> {
  await callAny(client, 'ethpush_deleteWebhook', [id]);
}

type WireWebhook = Omit<Webhook, 'blockNumber' | 'nextAttempt'> & { blockNumber: Hex; nextAttempt: string | null };

function formatWebhook(wire: WireWebhook): Webhook {
  return { ...wire, blockNumber: hexToBigInt(wire.blockNumber), nextAttempt: wire.nextAttempt === null ? null : new Date(wire.nextAttempt) };
}

/** Makes a call at most once, since two webhooks would send each item twice. */
async function callOne(client: Client, method: string, params: unknown[]): Promise<WireWebhook> {
  const { signal } = new AbortController();
  const server = await firstUp(serversOf(client), signal);
  try {
    return (await server.call(method, params, signal)) as WireWebhook;
  } catch (error) {
    const refused = error instanceof EthpushError ? error.code !== -32603 : error instanceof ConnectionError && (error.status ?? 500) < 500;
    throw refused ? error : new OutcomeUnknownError(toError(error));
  }
}

/** A failed fetch doesn't say whether it was sent, so the failover is done with a question that is safe to repeat. */
async function firstUp([server, ...others]: Server[], signal: AbortSignal): Promise<Server> {
  if (!server) throw new TypeError('the client has no transport');
  if (others.length === 0) return server;
  return server.call('ethpush_status', [], signal).then(() => server, () => firstUp(others, signal));
}
