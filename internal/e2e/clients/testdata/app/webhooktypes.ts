// Compiled, never run: what the packed declarations of webhooks accept and refuse.
import { ethpushActions, receiveWebhook } from 'ethpush';
import { createPublicClient, http } from 'viem';

const client = createPublicClient({ transport: http() }).extend(ethpushActions);
declare const url: string, request: Request;

const { secret } = await client.createWebhook({ url, stream: 'transfers', addresses: [{ to: 'list:deposits' }], finality: 12 });
// @ts-expect-error Only transfers have kinds.
await client.createWebhook({ url, stream: 'logs', kinds: ['erc20'] });

const { items, error } = await receiveWebhook(request, { secret, stream: 'transfers' });
for (const transfer of items) transfer.amount satisfies bigint;
error?.code satisfies number | undefined;

const message = await receiveWebhook({ headers: { 'webhook-id': 'msg_1' }, body: '' }, { secret });
if (message.type === 'error') message.error.code satisfies number;
if (message.type === 'logs') message.items[0].topics.length satisfies number;
// @ts-expect-error It may be of any stream.
message.items[0].amount satisfies bigint;
