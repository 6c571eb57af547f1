import type { Address, Hash, Hex, Log as ViemLog, LogTopic, RpcTransactionReceipt, TransactionReceipt } from 'viem';

/** How far along the chain a stream goes: to a tag's block, or to that many blocks below the head. */
export type Finality = 'latest' | 'safe' | 'finalized' | number;

/** Everything up to the end of this block has been delivered. */
export interface Progress {
  blockNumber: bigint;
  blockHash: Hash;
  /** Resumes the stream after the block. */
  cursor: string;
}

/** Where a stream or a read starts, and how far it goes. */
export interface StartParameters {
  /** Starts just after the item, marker or page that had this cursor. Overrides `fromBlock` and `fromTime`. */
  cursor?: string | undefined;
  /** Starts with this block. By default it starts after the block that `finality` names. */
  fromBlock?: bigint | undefined;
  /** In place of `fromBlock`, starts with the first block at or after this time. A number is in Unix seconds. */
  fromTime?: Date | bigint | number | undefined;
  /** @default 'latest' */
  finality?: Finality | undefined;
  /**
   * Delivers items again, marked `removed`, when their block is abandoned.
   * @default true
   */
  includeRemoved?: boolean | undefined;
  /** Gives receipts, account updates and logs their `blockTimestamp`. Transfers always have it. */
  includeTimestamp?: boolean | undefined;
  /**
   * Retries a server that is down from the first attempt on, as suits a service that starts
   * from a stored `cursor`. A refusal, as of a wrong key, is still an error.
   */
  waitForServer?: boolean | undefined;
  /** Called with the cause before each attempt to reconnect. */
  onRetry?: ((error: Error) => void) | undefined;
}

/** A read survives outages and fails over as a stream does, from its last page. With no start it gives one empty page. */
export interface ReadParameters extends StartParameters {
  /** The last block to read. By default it goes as far as `finality` does. */
  toBlock?: bigint | 'latest' | 'safe' | 'finalized' | undefined;
  /** The most items in a page. By default that is left to the server. */
  limit?: number | undefined;
  /** Ends the read, which then throws the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface Page<T> {
  /** May be empty although there are `more`, if the server ran out of time to search. */
  items: T[];
  /** Goes on after the page, in a read or in a stream. */
  cursor: string;
  /** The last block that has been searched to its end. */
  blockNumber: bigint;
  /** The read stopped at a limit, short of where it may go. */
  more: boolean;
}

/**
 * Items and progress markers are delivered one at a time, in order. If a callback
 * returns a promise, the next waits for it. If it throws, the stream ends.
 */
export interface StreamParameters extends StartParameters {
  /**
   * The least number of seconds between progress markers while nothing matches. With 0, one follows every block.
   * @default 60
   */
  progress?: number | undefined;
  /** Milliseconds between empty polls of an HTTP server that has no reads, or whose reads don't wait. The default is the client's. */
  pollingInterval?: number | undefined;
  /** Called first for the block that the stream starts after, then after each block that had a match, and once it has caught up. */
  onProgress?: ((progress: Progress) => unknown) | undefined;
  /** Called once if the stream ends for good. Without it, the error is an unhandled rejection. */
  onError?: ((error: Error) => void) | undefined;
}

/** Stands in a filter for the members of a list that the server keeps. */
export type ListReference = `list:${string}`;

export type AddressOrList = Address | ListReference;

/** An object needs all that it has. A bare address matches `from` or `to`. */
export type AddressMatch = AddressOrList | { from?: AddressOrList; to?: AddressOrList; topic?: AddressOrList };

/** A receipt matches if either list does. With neither, every receipt matches. */
export interface ReceiptFilter {
  addresses?: readonly AddressMatch[];
  transactionHashes?: readonly Hash[];
}

export interface WatchTransactionReceiptsParameters extends StreamParameters, ReceiptFilter {
  onReceipt: (receipt: Receipt) => unknown;
}

/** The selections add up. With none of them, everything is selected. */
export interface AccountFilter {
  /** Whose own state changed: for storage, the contract. Left out, all accounts. */
  accounts?: readonly AddressOrList[];
  nonce?: boolean;
  balance?: boolean;
  code?: boolean;
  /** Every slot. */
  storage?: boolean;
  storageSlots?: readonly Hex[];
  /**
   * Slots hashed from one of these values. An address that is also in `accounts` matches in every contract.
   * It misses a slot whose hash a compiler worked out ahead, as for a constant key: name that one in `storageSlots`.
   */
  preKeccak256StorageKey?: readonly (Hex | ListReference)[];
}

export interface WatchAccountUpdatesParameters extends StreamParameters, AccountFilter {
  onUpdate: (update: AccountUpdate) => unknown;
}

/** A transfer must pass every list that is given. With none, every transfer matches. */
export interface TransferFilter {
  /** An object needs all that it has. A bare address matches `from` or `to`. */
  addresses?: readonly (AddressOrList | { from?: AddressOrList; to?: AddressOrList })[];
  /** Only those of ether need the server to have an account source. */
  kinds?: readonly Transfer['kind'][];
  /** Token transfers only of these contracts. It doesn't limit ether. */
  tokens?: readonly AddressOrList[];
}

export interface WatchTransfersParameters extends StreamParameters, TransferFilter {
  onTransfer: (transfer: Transfer) => unknown;
}

/** As for eth_getLogs. With neither key, every log matches. */
export interface LogFilter {
  address?: Address | readonly Address[];
  topics?: readonly LogTopic[];
}

export interface WatchLogsParameters extends StreamParameters, LogFilter {
  onLog: (log: Log) => unknown;
}

export interface ListParameters {
  /** 1 to 64 of `a-z0-9._-`, without `list:`. */
  name: string;
}

export interface EditListParameters extends ListParameters {
  /** At most 100,000. */
  addresses: readonly Address[];
}

export interface ListEdit {
  /** How many addresses the list now has. */
  size: number;
  /** How many were added or removed. It is too low if a server made the edit and failed, and the next repeated it. */
  changed: number;
}

export interface ListInfo {
  name: string;
  size: number;
}

/** A receipt as viem formats it for the client's chain. */
export type MinedReceipt = TransactionReceipt & {
  /** The receipt as it was sent. */
  raw: RpcTransactionReceipt;
};

export type Receipt = MinedReceipt & {
  /** The receipt's block was abandoned. */
  removed: boolean;
  /** Resumes the stream just after this receipt. */
  cursor: string;
  /** In Unix seconds, with `includeTimestamp`. */
  blockTimestamp?: bigint | undefined;
};

export type Log = ViemLog<bigint, number, false> & {
  /** Resumes the stream just after this log. */
  cursor: string;
};

/** The step of a block that made a change. */
export type Step =
  | { cause: 'transaction'; transactionHash: Hash; transactionIndex: number }
  | { cause: 'system' | 'withdrawal' | 'reward'; transactionHash?: undefined; transactionIndex?: undefined };

export interface SlotChange {
  address: Address;
  slot: Hash;
  previous: Hash;
  value: Hash;
  /** The inputs that `slot` was hashed from, if known: it is the hash of the last one plus `offset`. */
  preimages: readonly Hex[];
  offset: bigint;
}

export type Change =
  | { type: 'nonce'; address: Address; previous: bigint; value: bigint }
  | { type: 'balance'; address: Address; previous: bigint; value: bigint }
  | { type: 'code'; address: Address; previous: Hex; value: Hex; destroyed: boolean }
  | { type: 'storage'; slots: readonly SlotChange[] };

export type AccountUpdate = Step & Change & {
  blockHash: Hash;
  blockNumber: bigint;
  /** The block was abandoned. `previous` and `value` are then swapped, so `value` is always what the account holds. */
  removed: boolean;
  /** Resumes the stream just after this update. */
  cursor: string;
  /** In Unix seconds, with `includeTimestamp`. */
  blockTimestamp?: bigint | undefined;
};

/** Whether an ERC-20 log agrees with the token's own storage. It shows consistency, not worth. */
export type Backing = 'exact' | 'different' | 'none';

export type Movement =
  | { kind: 'transaction' | 'internal'; from: Address; to: Address }
  | { kind: 'fee'; from: Address; to: null }
  | { kind: 'tip' | 'reward'; from: null; to: Address }
  | { kind: 'withdrawal'; from: null; to: Address; withdrawalIndex: bigint; validatorIndex: bigint }
  | { kind: 'adjustment'; from: Address | null; to: Address | null }
  | { kind: 'erc20'; from: Address; to: Address; token: Address; logIndex: number; backing?: Backing | undefined }
  | { kind: 'erc721' | 'erc1155'; from: Address; to: Address; token: Address; logIndex: number; tokenId: bigint };

export type Transfer = Movement & {
  /** Names this movement in this block, and is the same on every server. */
  id: string;
  blockHash: Hash;
  blockNumber: bigint;
  blockTimestamp: bigint;
  /** These two are left out outside a transaction. */
  transactionHash?: Hash | undefined;
  transactionIndex?: number | undefined;
  amount: bigint;
  /** The block was abandoned. Nothing is swapped. */
  removed: boolean;
  /** Resumes the stream just after this transfer. */
  cursor: string;
};
