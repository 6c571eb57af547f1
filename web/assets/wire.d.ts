// The parts of the server's messages that the page reads.

interface Item {
  blockHash: string;
  cursor: string;
  removed: boolean;
}

export interface Receipt extends Item {
  blockNumber: string;
  transactionHash: string;
  transactionIndex: string;
  from: string;
  to?: string | null;
  contractAddress?: string | null;
  status?: string;
  gasUsed: string;
  logs: unknown[];
}

export interface Slot {
  preKeccak256StorageKey?: string[];
  offset?: string;
  value: string;
  previous: string;
}

export interface Update extends Item {
  blockNumber: number;
  cause: 'system' | 'transaction' | 'withdrawal' | 'reward';
  transactionHash?: string;
  transactionIndex?: string;
  address?: string;
  nonceUpdate?: string;
  balanceUpdate?: string;
  codeUpdate?: string;
  previous?: string;
  destroyed?: boolean;
  storageUpdate?: Record<string, Record<string, Slot>>;
}

export interface Marker {
  progress: { blockNumber: string; blockHash: string };
  cursor: string;
}

export interface Status {
  chainId: string;
  head: string | null;
  accountUpdates: { source: string | null; reason: string; preimages: boolean; head: string | null };
}
