export { ethpushActions, waitForReceipt, watchAccountUpdates, watchTransactionReceipts } from './actions.js';
export type { EthpushActions } from './actions.js';
export { EthpushError } from './errors.js';
export type * from './types.js';
