// A slot as source code would reach it: 6[owner][spender] for a nested mapping at
// slot 6, with +2 for a struct's third word. `ethpush watch` writes the same paths,
// and both are tested on the same cases. Inputs here are hex with no 0x.

import { addressLimit, shortHex } from './format.js';
import { keccak256 } from './keccak.js';

/** @import { Book } from './format.js' */

// Words below this are read as a declared slot's number, or as an offset.
const smallLimit = 1n << 64n;

/**
 * @param {string} slot
 * @param {Pick<import('./core/wire.js').Slot, 'preKeccak256StorageKey' | 'offset'>} change
 * @param {Book} book
 */
export function slotPath(slot, change, book) {
  const inputs = (change.preKeccak256StorageKey ?? []).map((input) => input.slice(2));
  const last = inputs.pop();
  if (last === undefined) return book.word(slot);
  const others = inputs.map((input) => ({ input, hash: keccak256(input) }));
  return hashPath(last, BigInt(change.offset ?? 0), others, book);
}

/**
 * Finds the first of some addresses that a slot was hashed from.
 * @param {Set<string>} addresses
 * @param {Pick<import('./core/wire.js').Slot, 'preKeccak256StorageKey'>} [change]
 */
export function keyAmong(addresses, change) {
  for (const input of change?.preKeccak256StorageKey ?? []) {
    for (let i = 2; i + 40 <= input.length; i += 2) {
      const address = `0x${input.slice(i, i + 40)}`;
      if (addresses.has(address)) return address;
    }
  }
  return undefined;
}

/**
 * Writes keccak256(input) + offset. The input's words may in turn be hashes of others.
 * @param {string} input
 * @param {bigint} offset
 * @param {{input: string, hash: bigint}[]} others
 * @param {Book} book
 * @returns {string}
 */
function hashPath(input, offset, others, book) {
  const plus = offset > 0n ? `+${offset}` : '';
  if (input.length < 64) return packed(input, book) + plus;
  const key = input.slice(0, -64);
  const first = `0x${input.slice(0, 64)}`;
  const last = `0x${input.slice(-64)}`;
  const base = basePath(last, others, book);
  if (base !== undefined) return key ? `${base}[${keyText(key, book)}]${plus}` : `${base}.data[${offset}]`;
  if (key.length !== 64) return packed(input, book) + plus;

  // Solidity hashes the key and then the slot; Vyper the slot and then the key.
  const vyperBase = basePath(first, others, book);
  if (vyperBase !== undefined && (BigInt(first) >= smallLimit || BigInt(last) < addressLimit)) {
    return `${vyperBase}[${book.word(last)}]${plus}`;
  }
  return `${book.word(last)}[${book.word(first)}]${plus}`;
}

/**
 * Writes word as the slot of a mapping or an array, if it is a small number or was itself hashed.
 * @param {string} word
 * @param {{input: string, hash: bigint}[]} others
 * @param {Book} book
 */
function basePath(word, others, book) {
  const n = BigInt(word);
  const parent = others.find(({ hash }) => n >= hash && n - hash < smallLimit);
  if (parent) return hashPath(parent.input, n - parent.hash, others.filter((other) => other !== parent), book);
  return n < smallLimit ? book.word(word) : undefined;
}

/**
 * @param {string} key
 * @param {Book} book
 */
function keyText(key, book) {
  if (key.length === 64) return book.word(`0x${key}`);
  const text = key.replace(/../g, (byte) => String.fromCharCode(parseInt(byte, 16)));
  return /^[ -~]*$/.test(text) ? JSON.stringify(text) : shortHex(`0x${key}`);
}

/**
 * Writes the hash of a layout of its own, such as Solady's, by the known addresses in it.
 * @param {string} input
 * @param {Book} book
 */
function packed(input, book) {
  const parts = [];
  let rest = 0;
  for (let i = 0; i + 40 <= input.length; i += 2) {
    const address = `0x${input.slice(i, i + 40)}`;
    if (i < rest || !book.names.has(address)) continue;
    if (i > rest) parts.push(shortHex(`0x${input.slice(rest, i)}`));
    parts.push(book.name(address));
    rest = i + 40;
  }
  if (rest < input.length) parts.push(shortHex(`0x${input.slice(rest)}`));
  return `keccak(${parts.join(', ')})`;
}
