export { ethpushActions, watchAccountUpdates, watchLogs, watchTransactionReceipts, watchTransfers } from './actions.js';
export type { EthpushActions } from './actions.js';
export { EthpushError } from './core/errors.js';
export { addToList, deleteList, getList, getLists, removeFromList } from './lists.js';
export { readAccountUpdates, readLogs, readTransactionReceipts, readTransfers } from './read.js';
export type * from './types.js';
export * from './wait.js';
