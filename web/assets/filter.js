// What the reader chose to watch: in the URL, and as requests. It lives in the
// URL's fragment, which reaches no server's log.

import { addressIn } from './format.js';
import { keccak256 } from './keccak.js';
import { keyAmong } from './slot.js';

/** @import { Params } from './core/follow.js' */
/** @import { Status } from './core/wire.js' */

/**
 * @typedef {object} Filter
 * @property {string[]} watched Addresses in lower case, and lists as `list:NAME`.
 * @property {boolean} all The whole chain. What was watched is remembered meanwhile.
 * @property {string[]} kinds
 * @property {'latest' | 'safe' | 'finalized'} finality
 */

const allKinds = ['transfers', 'receipts', 'balance', 'storage', 'nonce', 'code'];
const finalities = /** @type {const} */ (['latest', 'safe', 'finalized']);

/** @param {string} watched */
export const isList = (watched) => watched.startsWith('list:');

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

/** @param {string} word */
function parseWatched(word) {
  const lower = word.toLowerCase();
  if (!isList(lower)) return parseAddress(word);
  if (!/^list:[a-z0-9._-]{1,64}$/.test(lower)) throw new Error(`“${word.slice(0, 70)}” is not a list: a name is 1 to 64 letters, digits, dots, dashes and underscores.`);
  return lower;
}

/** @param {string} text */
const wordsOf = (text) => text.split(/[\s,;"'[\]]+/).filter(Boolean);

/**
 * Reads addresses and lists that are set apart by spaces or punctuation, or throws an error that names a bad one.
 * @param {string} text
 */
export const parseAddresses = (text) => [...new Set(wordsOf(text).map(parseWatched))];

/**
 * Takes what it can read of a link, and says what it left out.
 * @param {string} fragment
 * @returns {{filter: Filter, problems: string[]}}
 */
export function fromFragment(fragment) {
  const params = new URLSearchParams(fragment.replace(/^#/, ''));
  /** @type {string[]} */
  const problems = [];
  /** @type {<T extends string>(choices: readonly T[], word: string) => T[]} */
  const oneOf = (choices, word) => {
    const found = choices.filter((choice) => choice === word);
    if (found.length === 0) problems.push(`“${word.slice(0, 70)}” is not one of ${choices.join(', ')}.`);
    return found;
  };

  const words = wordsOf(params.getAll('watch').join(','));
  const watched = words.filter((word) => word !== 'all').flatMap((word) => {
    try {
      return parseWatched(word);
    } catch (error) {
      problems.push(/** @type {Error} */ (error).message);
      return [];
    }
  });
  const kinds = wordsOf(params.get('show') ?? allKinds.join()).flatMap((word) => oneOf(allKinds, word));
  const [finality = 'latest'] = oneOf(finalities, params.get('finality') ?? 'latest');
  return { filter: { watched: [...new Set(watched)], all: words.includes('all'), kinds: [...new Set(kinds)], finality }, problems };
}

/**
 * The change that adds addresses or lists to a filter.
 * @param {Filter} filter
 * @param {string[]} added
 */
export const adding = ({ watched }, added) => ({ all: false, watched: [...new Set([...watched, ...added])] });

/** @param {Filter} filter */
export function toFragment({ watched, all, kinds, finality }) {
  let fragment = `#watch=${[...(all ? ['all'] : []), ...watched].join(',')}`;
  if (kinds.length < allKinds.length) fragment += `&show=${kinds.join(',')}`;
  if (finality !== 'latest') fragment += `&finality=${finality}`;
  return fragment;
}

/**
 * The parameters of eth_subscribe for the filter, less what the server can't provide.
 * @param {Filter} filter
 * @param {Status['accountUpdates']} provided
 * @returns {{requests: {title: string, params: Params}[], note?: string}}
 */
export function toRequests({ watched, all, kinds, finality }, provided) {
  /** @type {ReturnType<typeof toRequests>} */
  const result = { requests: [] };
  if (!all && watched.length === 0) return result;
  const shared = { ...(finality !== 'latest' && { finality }), includeCursor: true, progress: 60 };
  if (kinds.includes('transfers')) {
    result.requests.push({ title: 'Transfers', params: ['transfers', { ...(!all && { addresses: watched }), ...shared }] });
  }
  if (kinds.includes('receipts')) {
    const addresses = watched.flatMap((address) => [address, { topic: address }]);
    result.requests.push({ title: 'Receipts', params: ['transactionReceipts', { ...(!all && { addresses }), includeRemoved: true, includeTimestamp: true, ...shared }] });
  }

  const fields = kinds.filter((kind) => kind !== 'transfers' && kind !== 'receipts');
  if (fields.length === 0) return result;
  if (provided.source === 'off') return { ...result, note: `This server has no account changes, and so no transfers of ether: ${provided.reason}` };
  /** @type {Record<string, unknown>} */
  const selector = Object.fromEntries(fields.map((field) => [field, true]));
  // `storage` selects an account's own slots, and the keys select those that other contracts keep for it.
  if (selector.storage && !all) {
    if (provided.preimages) selector.preKeccak256StorageKey = watched;
    else result.note = `This server can’t find the slots that other contracts keep for an address: ${provided.reason}`;
  }
  result.requests.push({ title: 'Account updates', params: ['accountUpdate', { ...selector, includeTimestamp: true, ...shared }, all ? null : watched] });
  return result;
}

/**
 * Picks, from what one filter brought, the items that the next is sure to match.
 * Only the server knows a list's members, so what a list may have brought is left to be read again.
 * @param {Filter} before
 * @param {Filter} filter
 * @returns {import('./activity.js').Matcher}
 */
export function stillMatches(before, { watched, all, kinds }) {
  const addresses = new Set(watched);
  const wider = all || (!before.all && before.watched.every((address) => addresses.has(address)));
  const any = (/** @type {(string | null | undefined)[]} */ parties) => wider || parties.some((party) => party && addresses.has(party));
  return {
    transfer: ({ from, to }) => kinds.includes('transfers') && any([from, to]),
    receipt: ({ from, to, contractAddress, logs }) =>
      kinds.includes('receipts') && any([from, to, contractAddress, ...logs.flatMap(({ topics }) => topics.slice(1).map(addressIn))]),
    change: ({ field, address, hashedFrom }) => kinds.includes(field) && any([address, keyAmong(addresses, hashedFrom)]),
  };
}
