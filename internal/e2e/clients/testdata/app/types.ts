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
