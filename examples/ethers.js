// Prints an address's receipts with plain ethers: node ethers.js ws://localhost:8545 0xADDRESS
import { SocketSubscriber, WebSocketProvider } from 'ethers';

const [url, address] = process.argv.slice(2);

class Receipts extends SocketSubscriber {
  // This gets the raw JSON. ethers' receipt formatter would drop `removed`.
  async _emit(_provider, result) {
    if (result.progress) console.log('sent up to block', Number(result.progress.blockNumber));
    else console.log(result.removed ? 'removed' : 'mined', result.transactionHash, `in block ${Number(result.blockNumber)}`);
  }
}

// The first progress marker says that the subscription has started; ethers has no other way to tell.
new Receipts(new WebSocketProvider(url), ['transactionReceipts', { addresses: [address], includeRemoved: true, progress: 60 }]).start();
