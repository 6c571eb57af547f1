// From a webhook's request to verified, typed items.

import { Webhook as Verifier, WebhookVerificationError } from 'standardwebhooks';
import { concatBytes, stringToBytes } from 'viem';
import type { Chain, Hex } from 'viem';

import { EthpushError, noCursor, toError } from './core/errors.js';
import type { Message, RpcError } from './core/wire.js';
import { formatLog, formatProgress, formatReceipt, formatTransfer, formatUpdate } from './format.js';
import type { AccountUpdate, Log, Progress, Receipt, Transfer } from './types.js';

export { WebhookVerificationError };

/** Each stream's item. It has its `cursor` only if the webhook's request asks for that, as `createWebhook` does. */
export interface WebhookItems {
  transactionReceipts: Receipt;
  accountUpdate: AccountUpdate;
  transfers: Transfer;
  logs: Log;
}

export type WebhookStream = keyof WebhookItems;

/** A progress marker, and how many of the message's items come before it. */
export type WebhookMarker = Progress & { after: number };

/** One POST of a webhook. After one of the type `error`, none follows until the webhook is moved. */
export type WebhookMessage<S extends WebhookStream = WebhookStream> = {
  /** The same each time that the message is sent. Store it in the transaction that applies the items, and skip a message whose ID is stored. */
  id: string;
  /** When the message was made, which may be long before this try. */
  time: Date;
  /** The webhook's ID. */
  webhook: Hex;
  /** These come only if the webhook asks for `progress`. A message may have only markers. */
  markers: WebhookMarker[];
  /** The place after the message. */
  cursor: string;
} & ({ [K in S]: { type: K; items: WebhookItems[K][]; error?: undefined } }[S] | { type: 'error'; items: never[]; error: EthpushError });

/** A fetch `Request`, Node's `IncomingMessage`, or any headers with the `body` as the very bytes or text that were sent. */
export interface WebhookRequest {
  headers: Headers | Record<string, string | string[] | undefined>;
  body?: unknown;
}

export interface ReceiveWebhookParameters<S extends WebhookStream = WebhookStream> {
  secret: string;
  /** Makes a message of any other stream an error, and so settles the type of `items`. */
  stream?: S | undefined;
  /** Its formatter is used for receipts. */
  chain?: Chain | undefined;
  /**
   * The most that is read. A message is over 1 MiB only if its one item is, as a receipt that fills a block with logs can be.
   * @default 64 MiB
   */
  maxBytes?: number | undefined;
}

interface Body {
  type: string;
  timestamp: string;
  data?: { webhook: Hex; items: Message[]; cursor: string; error?: RpcError };
}

const formats = new Map<string, (item: Message, chain: Chain | undefined) => unknown>([
  ['transactionReceipts', formatReceipt],
  ['accountUpdate', formatUpdate],
  ['transfers', formatTransfer],
  ['logs', formatLog],
]);

/**
 * Reads a request's body, checks its signature and its age, and formats its items. A request that is not shown to
 * come from the webhook gets a `WebhookVerificationError`.
 *
 * Answer with a 2xx only once the message is stored. After any other answer it is sent again.
 * @example
 * const { id, items, error } = await receiveWebhook(request, { secret, stream: 'transfers' });
 */
export async function receiveWebhook<S extends WebhookStream = WebhookStream>(
  request: WebhookRequest,
  { secret, stream, chain, maxBytes = 64 * 1024 * 1024 }: ReceiveWebhookParameters<S>,
): Promise<WebhookMessage<S>> {
  const verifier = verifierOf(secret);
  const headers = signedHeaders(request);
  const { type, timestamp, data } = verify(verifier, await readBody(request, maxBytes), headers);
  if (!data?.cursor) throw new Error(noCursor);
  const message = { id: headers['webhook-id'], type, time: new Date(timestamp), webhook: data.webhook, cursor: data.cursor };
  if (data.error) return { ...message, type: 'error', items: [], markers: [], error: new EthpushError(data.error) };

  const format = formats.get(type);
  if (!format || type !== (stream ?? type)) {
    throw new Error(`the webhook message is of the stream ${JSON.stringify(type)}, and this receiver takes ${stream ?? [...formats.keys()].join(', ')}`);
  }
  const items: unknown[] = [];
  const markers: WebhookMarker[] = [];
  for (const item of data.items) {
    const marker = formatProgress(item);
    if (marker) markers.push({ ...marker, after: items.length });
    else items.push(format(item, chain));
  }
  return { ...message, items, markers } as WebhookMessage<S>;
}

function verifierOf(secret: string): Verifier {
  try {
    return new Verifier(secret);
  } catch {
    throw new TypeError('the webhook\'s secret is missing or malformed: want "whsec_" and then base64');
  }
}

type SignedHeaders = Record<'webhook-id' | 'webhook-timestamp' | 'webhook-signature', string>;

function signedHeaders({ headers }: WebhookRequest): SignedHeaders {
  const entries = Symbol.iterator in headers ? [...(headers as Iterable<[string, string]>)] : Object.entries(headers);
  const get = (name: string): string => String(entries.find(([key]) => key.toLowerCase() === name)?.[1] ?? '');
  return { 'webhook-id': get('webhook-id'), 'webhook-timestamp': get('webhook-timestamp'), 'webhook-signature': get('webhook-signature') };
}

function verify(verifier: Verifier, body: Uint8Array, headers: SignedHeaders): Body {
  try {
    return (verifier.verify(body, headers) ?? {}) as Body;
  } catch (error) {
    if (!(error instanceof WebhookVerificationError)) throw error;
    throw new WebhookVerificationError(`the webhook message is not verified: ${toError(error).message}; check the secret, the clock, and that the body is the raw bytes`);
  }
}

async function readBody(request: WebhookRequest, maxBytes: number): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunksOf(request)) {
    const bytes = typeof chunk === 'string' ? stringToBytes(chunk) : chunk;
    if ((size += bytes.length) > maxBytes) throw new RangeError(`the webhook message is over ${maxBytes} bytes`);
    chunks.push(bytes);
  }
  return concatBytes(chunks);
}

type Chunk = Uint8Array | string;

function chunksOf(request: WebhookRequest): Chunk[] | AsyncIterable<Chunk> {
  const { body = request, bodyUsed, readableEnded } = request as { body?: unknown; bodyUsed?: boolean; readableEnded?: boolean };
  if (body === null) return [];
  if (typeof body === 'string' || body instanceof Uint8Array) return [body];
  if (body instanceof ArrayBuffer) return [new Uint8Array(body)];
  if (Symbol.asyncIterator in Object(body) && !bodyUsed && !readableEnded) return body as AsyncIterable<Chunk>;
  throw new TypeError("the webhook message's body has been read or parsed already: pass the raw bytes, as express.raw gives them");
}
