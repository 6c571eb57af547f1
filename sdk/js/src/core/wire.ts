// The server's messages, as far as the page and the actions read them. Browsers
// never load this file, so it may hold only types.

export type Hex = `0x${string}`;

export interface RpcError {
  code: number;
  message: string;
  data?: unknown;
}

/** A reply, or a notification. */
export interface Envelope {
  id?: number | null;
  result?: unknown;
  error?: RpcError;
  params?: { subscription: string; result: Message };
}

/** Anything that a stream sends: an item, or a progress marker. */
export interface Message {
  cursor: string;
  removed?: boolean;
  progress?: { blockNumber: Hex; blockHash: Hex };
  blockTimestamp?: Hex | number | null;
}

/** The reply to a read. */
export interface Page {
  items: Message[];
  cursor: string;
  blockNumber: Hex;
  more: boolean;
}

export interface Receipt extends Message {
  blockHash: Hex;
  blockNumber: Hex;
  transactionHash: Hex;
  transactionIndex: Hex;
  from: Hex;
  to?: Hex | null;
  contractAddress?: Hex | null;
  status?: Hex;
  gasUsed: Hex;
  logs: Log[];
}

export interface Log {
  address: Hex;
  topics: Hex[];
  data: Hex;
}

export type Transfer = Message & Pick<Step, 'transactionHash' | 'transactionIndex'> & {
  id: string;
  blockHash: Hex;
  blockNumber: Hex;
  kind: 'transaction' | 'internal' | 'fee' | 'tip' | 'withdrawal' | 'reward' | 'adjustment' | 'erc20' | 'erc721' | 'erc1155';
  from: Hex | null;
  to: Hex | null;
  amount: Hex;
  token?: Hex;
  tokenId?: Hex;
  logIndex?: Hex;
  backing?: 'exact' | 'different' | 'none';
  validatorIndex?: Hex;
};

export type Update = Message & { blockHash: Hex; blockNumber: number } & Step & Change;

export type Step =
  | { cause: 'transaction'; transactionHash: Hex; transactionIndex: Hex }
  | { cause: 'system' | 'withdrawal' | 'reward'; transactionHash?: undefined; transactionIndex?: undefined };

export type Change =
  | { address: Hex; previous: Hex; nonceUpdate: Hex }
  | { address: Hex; previous: Hex; balanceUpdate: Hex }
  | { address: Hex; previous: Hex; codeUpdate: Hex; destroyed?: boolean }
  | { storageUpdate: Record<Hex, Record<Hex, Slot>> };

export interface Slot {
  previous: Hex;
  value: Hex;
  preKeccak256StorageKey?: Hex[];
  offset?: Hex;
}

export interface Status {
  chainId: Hex;
  oldest: Hex | null;
  head: Hex | null;
  safe: Hex | null;
  finalized: Hex | null;
  accountUpdates: { source: string | null; reason: string; preimages: boolean; head: Hex | null };
}
