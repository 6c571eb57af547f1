// Takes a backlog of receipts, and prints their hashes. Over a WebSocket the caller
// doesn't finish with the first until the package has stopped reading ahead.
import assert from 'node:assert/strict';
import { subscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';

import { ethpushActions } from 'ethpush';
import { createPublicClient, http, webSocket } from 'viem';

const [url, fromBlock, lastHash] = process.argv.slice(2);
const overSocket = url.startsWith('ws');
const transport = overSocket ? webSocket(url) : http(url, { timeout: 60_000 });
const client = createPublicClient({ transport }).extend(ethpushActions);

const closes = [];
// Not over HTTP: fetch ends an idle connection with an error, which would be an unhandled rejection here.
if (overSocket) subscribe('net.client.socket', ({ socket }) => closes.push(once(socket, 'close')));

let busy = false;
client.watchTransactionReceipts({
  fromBlock: BigInt(fromBlock),
  async onReceipt({ transactionHash }) {
    assert(!busy, 'two callbacks overlap');
    busy = true;
    await (overSocket ? Promise.any(closes) : new Promise(setImmediate));
    busy = false;
    process.stdout.write(`${transactionHash}\n`, () => transactionHash === lastHash && process.exit());
  },
});
