// What bundle.js runs in Chromium.
import { ethpushActions } from 'ethpush';
import { createPublicClient, http, webSocket } from 'viem';

globalThis.firstBalance = (url, address) => new Promise((resolve, onError) => {
  const transport = url.startsWith('ws') ? webSocket(url) : http(url);
  createPublicClient({ transport, pollingInterval: 50 }).extend(ethpushActions)
    .watchAccountUpdates({ accounts: [address], balance: true, fromBlock: 1n, onUpdate: ({ value }) => resolve(String(value)), onError });
});
