// Prints an address's receipts with plain viem: node viem.js ws://localhost:8545 0xADDRESS
import { createPublicClient, formatTransactionReceipt, webSocket } from 'viem';

const [url, address] = process.argv.slice(2);
const client = createPublicClient({ transport: webSocket(url) });

await client.transport.subscribe({
  params: ['transactionReceipts', { addresses: [address], includeRemoved: true }],
  onData: ({ result }) => {
    const receipt = formatTransactionReceipt(result);
    console.log(result.removed ? 'removed' : 'mined', receipt.transactionHash, `in block ${receipt.blockNumber}`);
  },
  // viem subscribes again after a close, but misses what happened meanwhile.
  onError: (error) => console.error(error.message),
});
console.log('watching', address);
