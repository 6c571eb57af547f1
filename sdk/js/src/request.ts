// From an action's parameters to those of the wire, which streams and reads share.

import { numberToHex } from 'viem';

import type { Params } from './core/follow.js';
import type { AccountFilter, LogFilter, ReceiptFilter, StartParameters, TransferFilter } from './types.js';

// All other keys stay in the filter, and the server names a misspelt one.

export function receiptsRequest(filter: ReceiptFilter): Params {
  requireLists(filter, 'addresses', 'transactionHashes');
  return ['transactionReceipts', { ...filter }];
}

export function updatesRequest(filter: AccountFilter): Params {
  requireLists(filter, 'accounts', 'storageSlots', 'preKeccak256StorageKey');
  const { accounts, ...selector } = filter;
  return ['accountUpdate', selector, accounts ?? null];
}

export function transfersRequest(filter: TransferFilter): Params {
  requireLists(filter, 'addresses', 'kinds', 'tokens');
  return ['transfers', { ...filter }];
}

export function logsRequest(filter: LogFilter): Params {
  requireLists(filter, 'address', 'topics');
  // The server would take this one for every address, as nodes do.
  if (filter.address?.length === 0) throw new TypeError('address is empty: give a list, or leave the key out');
  return ['logs', { ...filter }];
}

/** A list that has yet to load must not become a subscription to the whole chain. */
function requireLists<T extends object>(parameters: T, ...keys: (keyof T & string)[]): void {
  for (const key of keys) {
    if (key in parameters && (parameters[key] === undefined || parameters[key] === null)) {
      throw new TypeError(`${key} is ${String(parameters[key])}: give a list, or leave the key out`);
    }
  }
}

/** Puts a filter's start in the wire's form, and asks for cursors and, by default, removals. */
export function resumable<T extends StartParameters>({ cursor, fromBlock, fromTime, includeRemoved = true, ...filter }: T): Params[1] {
  const start = cursor ? {} : {
    fromBlock: fromBlock === undefined ? undefined : numberToHex(fromBlock),
    fromTime: fromTime === undefined ? undefined : numberToHex(unixSeconds(fromTime)),
  };
  return { ...filter, ...start, includeRemoved, includeCursor: true };
}

/** Rounds up, since blocks have whole seconds. */
function unixSeconds(time: Date | bigint | number): number {
  const seconds = Math.ceil(time instanceof Date ? time.getTime() / 1000 : Number(time ?? NaN));
  if (!(seconds >= 0)) throw new RangeError(`fromTime is ${String(time)}: give a Date, or Unix seconds`);
  return seconds;
}
