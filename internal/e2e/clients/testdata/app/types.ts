// Compiled, never run: what the packed declarations accept and refuse.
import { ethpushActions } from 'ethpush';
import { createPublicClient, webSocket } from 'viem';
import type { Hash, Hex } from 'viem';
import { mainnet } from 'viem/chains';

const client = createPublicClient({ chain: mainnet, transport: webSocket() }).extend(ethpushActions);

client.watchAccountUpdates({
  onUpdate(update): bigint | Hex | undefined {
    if (update.cause === 'transaction') return update.transactionHash satisfies Hash;
    if (update.type === 'balance') return update.value - update.previous;
    if (update.type === 'code') return update.value satisfies Hex;
    if (update.type === 'storage') return update.slots[0].offset;
    // @ts-expect-error Only a nonce is left, and that has no slots.
    return update.slots;
  },
});

client.watchTransactionReceipts({
  // @ts-expect-error There is no such finality.
  finality: 'pending',
  onReceipt: (receipt): boolean => receipt.removed && receipt.status === 'success',
});

client.watchTransfers({
  kinds: ['erc20', 'internal'],
  // @ts-expect-error Only receipts have topics.
  addresses: [{ topic: '0x' }],
  onTransfer(transfer): bigint | Hex | undefined {
    if (transfer.kind === 'erc721') return transfer.tokenId;
    if (transfer.kind === 'erc20') return transfer.backing === 'exact' ? transfer.amount : transfer.token;
    if (transfer.kind === 'internal') return transfer.from satisfies Hex;
    // @ts-expect-error A fee has no payee.
    return transfer.to satisfies Hex;
  },
});

for await (const { items, blockNumber } of client.readTransfers({ addresses: ['0x'], fromTime: new Date(), toBlock: 'safe', limit: 10 })) {
  items.map((transfer) => transfer.amount + blockNumber);
}
for await (const page of client.readLogs({ address: '0x', topics: [null, ['0x']], fromBlock: 1n })) page.items.map((log) => log.blockHash satisfies Hash);
// @ts-expect-error A read has no callbacks.
client.readTransactionReceipts({ onReceipt() {} });

const list = 'list:deposits';
client.watchTransactionReceipts({ addresses: [list, { from: list, to: '0x', topic: list }], onReceipt() {} });
client.watchAccountUpdates({ accounts: [list], preKeccak256StorageKey: [list, '0x'], onUpdate() {} });
client.watchTransfers({ addresses: [list, { from: list, to: list }], tokens: [list], onTransfer() {} });
// @ts-expect-error A list's name needs its prefix.
client.watchTransfers({ addresses: ['deposits'], onTransfer() {} });
// @ts-expect-error A list holds only addresses.
await client.addToList({ name: 'all', addresses: [list] });
for await (const address of client.getList({ name: 'deposits' })) await client.removeFromList({ name: 'spare', addresses: [address] });
