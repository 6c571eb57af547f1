// From the wire's hex to viem's conventions.

import { formatLog as formatViemLog, formatTransactionReceipt } from 'viem';
import type { Address, Chain, Hash, RpcLog, RpcTransactionReceipt, TransactionReceipt } from 'viem';

import type { Change as WireChange, Message, Update } from './core/wire.js';
import type { AccountUpdate, Change, Log, MinedReceipt, Progress, Receipt, Step, Transfer } from './types.js';

export function formatProgress({ progress, cursor }: Message): Progress | undefined {
  return progress && { blockNumber: BigInt(progress.blockNumber), blockHash: progress.blockHash, cursor };
}

export function formatMined(raw: RpcTransactionReceipt, chain: Chain | undefined): MinedReceipt {
  const format = (chain?.formatters?.transactionReceipt?.format ?? formatTransactionReceipt) as (raw: unknown) => TransactionReceipt;
  return { ...format(raw), raw };
}

export function formatReceipt(message: Message, chain: Chain | undefined): Receipt {
  const receipt = formatMined(message as Message & RpcTransactionReceipt, chain);
  return { ...receipt, ...formatItem(message) };
}

export function formatLog(message: Message): Log {
  return { ...formatViemLog(message as Partial<RpcLog>), ...formatItem(message) } as Log;
}

function formatItem({ removed = false, cursor, blockTimestamp }: Message): Pick<Receipt, 'removed' | 'cursor' | 'blockTimestamp'> {
  return { removed, cursor, ...(blockTimestamp !== undefined && blockTimestamp !== null && { blockTimestamp: BigInt(blockTimestamp) }) };
}

export function formatUpdate(message: Message): AccountUpdate {
  const wire = message as Update;
  const step: Step = wire.cause === 'transaction'
    ? { cause: wire.cause, transactionHash: wire.transactionHash, transactionIndex: Number(wire.transactionIndex) }
    : { cause: wire.cause };
  return {
    ...formatChange(wire),
    ...step,
    blockHash: wire.blockHash,
    blockNumber: BigInt(wire.blockNumber),
    ...formatItem(wire),
  };
}

function formatChange(wire: WireChange): Change {
  if ('storageUpdate' in wire) {
    const slots = Object.entries(wire.storageUpdate).flatMap(([address, contract]) =>
      Object.entries(contract).map(([slot, change]) => ({
        address: address as Address,
        slot: slot as Hash,
        previous: change.previous,
        value: change.value,
        preimages: change.preKeccak256StorageKey ?? [],
        offset: BigInt(change.offset ?? 0),
      })));
    return { type: 'storage', slots };
  }
  const { address, previous } = wire;
  if ('codeUpdate' in wire) return { type: 'code', address, previous, value: wire.codeUpdate, destroyed: wire.destroyed ?? false };
  if ('nonceUpdate' in wire) return { type: 'nonce', address, previous: BigInt(previous), value: BigInt(wire.nonceUpdate) };
  return { type: 'balance', address, previous: BigInt(previous), value: BigInt(wire.balanceUpdate) };
}

/** How each of a transfer's quantities is read, where it has them. */
const transferNumbers: Record<string, (hex: string) => bigint | number> = {
  blockNumber: BigInt,
  blockTimestamp: BigInt,
  amount: BigInt,
  tokenId: BigInt,
  withdrawalIndex: BigInt,
  validatorIndex: BigInt,
  transactionIndex: Number,
  logIndex: Number,
};

export function formatTransfer(message: Message): Transfer {
  const fields = Object.entries(message).map(([key, value]) => [key, transferNumbers[key]?.(value as string) ?? (value as unknown)]);
  return { removed: false, ...Object.fromEntries(fields) } as Transfer;
}
