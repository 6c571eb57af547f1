// Waits for a transaction at each POST, and replies with how the wait ended.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

import { ethpushActions, NonceUsedError, ReplacedError } from 'ethpush';
import { createPublicClient, fallback, http, webSocket } from 'viem';

const by = (receipt) => ({ tx: receipt.transactionHash, block: receipt.blockHash });

async function withEthpush(client, { hash, from, nonce, call, depth: finality }, signal) {
  try {
    if (!hash) {
      const { receipt, authorization } = await client.waitForNonce({ from, nonce, finality, signal });
      return { how: 'used', ...by(receipt), authorization };
    }
    const replacement = from && { from, nonce, ...(call && { to: call.To, value: BigInt(call.Value), input: `0x${Buffer.from(call.Data ?? '', 'base64').toString('hex')}` }) };
    return { how: 'mined', ...by(await client.waitForReceipt({ hash, replacement, finality, signal })) };
  } catch (error) {
    if (error instanceof ReplacedError) return { how: error.reason, ...by(error.receipt), authorization: error.authorization };
    if (error instanceof NonceUsedError) return { how: 'not found' };
    throw error;
  }
}

async function withViem(client, { hash }, signal) {
  let how = 'mined';
  const receipt = await client.waitForTransactionReceipt({ hash, signal, onReplaced: ({ reason }) => (how = reason) });
  return { how, ...by(receipt) };
}

const server = createServer(async (request, response) => {
  const job = await json(request);
  const transports = job.urls.map((url) => (url.startsWith('ws') ? webSocket(url, { reconnect: false }) : http(url)));
  const client = createPublicClient({ transport: transports.length > 1 ? fallback(transports) : transports[0], pollingInterval: 20 }).extend(ethpushActions);
  const stop = new AbortController();
  response.on('close', () => stop.abort());
  const wait = request.url === '/viem' ? withViem : withEthpush;
  response.end(JSON.stringify(await wait(client, job, stop.signal).catch((error) => ({ how: error.message }))));
});
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
