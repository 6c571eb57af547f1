// Prints an address's receipts with plain web3.js: node web3.js ws://localhost:8545 0xADDRESS
import { core, Web3 } from 'web3';

const [url, address] = process.argv.slice(2);
const { subscriptionManager } = new Web3(url);

// Its events hold the raw JSON. web3.js' receipt formatter would drop `removed`.
class Receipts extends core.Web3Subscription {
  _buildSubscriptionParams() {
    return ['transactionReceipts', this.args];
  }
}

const receipts = new Receipts({ addresses: [address], includeRemoved: true }, { subscriptionManager });
receipts.on('data', (result) => {
  console.log(result.removed ? 'removed' : 'mined', result.transactionHash, `in block ${Number(result.blockNumber)}`);
});
await subscriptionManager.addSubscription(receipts);
console.log('watching', address);
