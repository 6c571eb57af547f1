// What the reader chose to watch: in the URL, and as requests. It lives in the
// URL's fragment, which reaches no server's log.

import { keccak256 } from './keccak.js';

/** @import { Params } from './core/follow.js' */
/** @import { Status } from './core/wire.js' */

/**
 * @typedef {object} Filter
 * @property {string[]} addresses In lower case.
 * @property {boolean} all The whole chain, in place of addresses.
 * @property {string[]} kinds
 * @property {string} finality
 */

const allKinds = ['receipts', 'balance', 'storage', 'nonce', 'code'];
const finalities = ['latest', 'safe', 'finalized'];

/**
 * Whether an address is in one letter case, or has the capitals that EIP-55 gives it.
 * @param {string} digits
 */
function passesChecksum(digits) {
  const lower = digits.toLowerCase();
  if (digits === lower || digits === digits.toUpperCase()) return true;
  const ascii = lower.replace(/./g, (digit) => digit.charCodeAt(0).toString(16));
  const hash = keccak256(ascii).toString(16).padStart(64, '0');
  return digits === [...lower].map((digit, i) => (hash[i] >= '8' ? digit.toUpperCase() : digit)).join('');
}

/** @param {string} word */
function parseAddress(word) {
  const digits = word.toLowerCase().replace(/^0x/, '');
  if (!/^[0-9a-f]{40}$/.test(digits)) {
    let cause = `it has ${digits.length} hex digits, not 40`;
    if (/[^0-9a-f]/.test(digits)) cause = digits.endsWith('.eth') ? 'ENS names are not looked up' : 'it must be 0x and 40 hex digits';
    throw new Error(`“${word.slice(0, 70)}” is not an address: ${cause}.`);
  }
  if (!passesChecksum(word.slice(-40))) {
    throw new Error(`“${word}” fails its EIP-55 checksum, so it may be mistyped: copy it again, or write it in lower case if you are sure of it.`);
  }
  return `0x${digits}`;
}

/**
 * Reads addresses that are set apart by spaces or punctuation, or throws an error that names a bad one.
 * @param {string} text
 */
export function parseAddresses(text) {
  const words = text.split(/[\s,;"'[\]]+/).filter(Boolean);
  return [...new Set(words.map(parseAddress))];
}

/** @returns {Filter} */
export const emptyFilter = () => ({ addresses: [], all: false, kinds: allKinds, finality: 'latest' });

/**
 * Throws an error that names any part that it can't read.
 * @param {string} fragment
 * @returns {Filter}
 */
export function fromFragment(fragment) {
  const params = new URLSearchParams(fragment.replace(/^#/, ''));
  const watch = params.getAll('watch').join(',');
  const kinds = params.get('show')?.split(',').filter(Boolean) ?? allKinds;
  const finality = params.get('finality') ?? 'latest';
  const unknown = kinds.find((kind) => !allKinds.includes(kind));
  if (unknown) throw new Error(`The link's “${unknown}” is not one of ${allKinds.join(', ')}.`);
  if (!finalities.includes(finality)) throw new Error(`The link's “${finality}” is not one of ${finalities.join(', ')}.`);
  return { addresses: watch === 'all' ? [] : parseAddresses(watch), all: watch === 'all', kinds, finality };
}

/** @param {Filter} filter */
export function toFragment({ addresses, all, kinds, finality }) {
  let fragment = `#watch=${all ? 'all' : addresses.join(',')}`;
  if (kinds.length < allKinds.length) fragment += `&show=${kinds.join(',')}`;
  if (finality !== 'latest') fragment += `&finality=${finality}`;
  return fragment;
}

/**
 * The parameters of eth_subscribe for the filter, less what the server can't provide.
 * @param {Filter} filter
 * @param {Status['accountUpdates']} provided
 * @returns {{receipts?: Params, updates?: Params, note?: string}}
 */
export function toRequests({ addresses, all, kinds, finality }, provided) {
  if (!all && addresses.length === 0) return {};
  const shared = { ...(finality !== 'latest' && { finality }), includeCursor: true, progress: 60 };
  /** @type {ReturnType<typeof toRequests>} */
  const requests = {};
  if (kinds.includes('receipts')) {
    const entries = addresses.flatMap((address) => [address, { topic: address }]);
    requests.receipts = ['transactionReceipts', { ...(!all && { addresses: entries }), includeRemoved: true, ...shared }];
  }

  /** @type {Record<string, unknown>} */
  const selector = {};
  for (const kind of kinds) {
    if (kind === 'receipts') continue;
    if (kind !== 'storage' || all) selector[kind] = true;
    else if (provided.preimages) selector.preKeccak256StorageKey = addresses;
    else requests.note = `This server can't find the slots that are keyed by an address: ${provided.reason}`;
  }
  if (provided.source === 'off' && kinds.some((kind) => kind !== 'receipts')) {
    requests.note = `This server has no account changes: ${provided.reason}`;
  } else if (Object.keys(selector).length > 0) {
    requests.updates = ['accountUpdate', { ...selector, ...shared }, all ? null : addresses];
  }
  return requests;
}
