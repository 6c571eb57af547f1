// A step in words: its transfers, and then whatever else happened that they don't explain.

import { addressIn, addressLimit, amountLimit, maxWord, plural } from './format.js';
import { clause, ether, tokenAmount, tokenId, tokenName, transferSentence } from './sentences.js';
import { keyAmong } from './slot.js';

/** @import { Change, Step } from './activity.js' */
/** @import { Log, Receipt, Transfer } from './core/wire.js' */
/** @import { Part, Reader, Sentence } from './sentences.js' */

const approval = '0x8c5be1e5ebec7d5bd14f71427d1e84f3dd0314c0f7b2291e5b200ac8c7c3b925';
const approvalForAll = '0x17307eab39ab6107e8899845ad3d59bd9653f200f220920489ca2b5937696c31';

/**
 * Each sentence is made on demand, as a step can have thousands and each may need its token's symbol.
 * @param {Step} step
 * @param {Reader} reader
 * @returns {(() => Sentence)[]}
 */
export function summarize({ transfers, receipt, changes }, reader) {
  const all = [...transfers.values()].sort((a, b) => Number(a.logIndex ?? -1) - Number(b.logIndex ?? -1));
  const isCost = (/** @type {Transfer} */ { kind }) => kind === 'fee' || kind === 'tip';
  const payments = all.filter((transfer) => !isCost(transfer));
  const approvals = receipt?.logs.filter((log) => isApproval(log) && concerns(log, reader)) ?? [];
  /** @type {Set<string | undefined>} */
  const tokens = new Set([...payments.map(({ token }) => token), ...approvals.map(({ address }) => address)]);
  const hasEther = all.some(({ token }) => !token);
  const unexplained = [...changes.values()].filter(({ field, address }) => (
    { nonce: false, balance: !hasEther, code: true, storage: !tokens.has(address) })[field]);
  const noteworthy = receipt && (receipt.status === '0x0' || !receipt.to || payments.length + approvals.length === 0);

  const ofTransfer = (/** @type {Transfer} */ transfer) => () => transferSentence(transfer, receipt !== undefined && receipt.to !== transfer.token, reader);
  const ofChange = (/** @type {Change} */ change) => () => other(changeWords(change, reader));
  const sentences = [
    ...(noteworthy ? [() => receiptSentence(receipt, reader)] : []),
    ...payments.map(ofTransfer),
    ...approvals.map((log) => () => other(approvalWords(log, reader))),
    ...unexplained.map(ofChange),
    ...all.filter(isCost).map(ofTransfer),
  ];
  return sentences.length > 0 ? sentences : [...changes.values()].map(ofChange);
}

/**
 * @param {Part[]} parts
 * @returns {Sentence}
 */
const other = (parts) => ({ parts, tone: 'other' });

/**
 * @param {Receipt} receipt
 * @param {Reader} reader
 * @returns {Sentence}
 */
function receiptSentence({ from, to, contractAddress, status }, reader) {
  if (status === '0x0') {
    return { parts: to ? clause(reader, from, 'sent a transaction to ', { address: to }, ', which failed') : clause(reader, from, 'failed to create a contract'), tone: 'failed' };
  }
  return other(clause(reader, from, to ? 'sent a transaction to ' : 'created the contract ', { address: to ?? contractAddress ?? from }));
}

/**
 * Whether a log has the shape of an approval of ERC-20, ERC-721 or ERC-1155.
 * @param {Log} log
 */
function isApproval({ topics: [event, ...args], data }) {
  const shaped = args.length === 2 ? data.length === 66 : args.length === 3 && event === approval;
  return (event === approval || event === approvalForAll) && shaped && args.slice(0, 2).every(addressIn);
}

/**
 * With a list or the whole chain, there is no telling whom a log doesn't concern.
 * @param {Log} log
 * @param {Reader} reader
 */
const concerns = ({ address, topics }, { watched, open }) => open || [address, ...topics.map(addressIn)].some((party) => party && watched.has(party));

/**
 * @param {Log} log
 * @param {Reader} reader
 */
function approvalWords({ address: token, topics, data }, reader) {
  const [owner, spender] = topics.slice(1).map((topic) => `0x${topic.slice(-40)}`);
  const amount = BigInt(topics[3] ? spender : data);
  const name = tokenName(token, reader);
  const allowed = (/** @type {Part[]} */ ...what) => clause(reader, owner, 'allowed ', { address: spender }, ...what);
  if (topics[3]) {
    const nft = ['NFT #', tokenId(topics[3]), ' of ', ...name];
    return amount === 0n ? clause(reader, owner, 'no longer allows anyone to take ', ...nft) : allowed(' to take ', ...nft);
  }
  if (amount === 0n) return clause(reader, owner, 'no longer allows ', { address: spender }, ' to spend ', ...name);
  if (topics[0] === approvalForAll || amount === maxWord) return allowed(' to spend any amount of ', ...name);
  return allowed(' to spend up to ', ...tokenAmount(amount, token, reader));
}

/**
 * @param {Change} change
 * @param {Reader} reader
 */
function changeWords(change, reader) {
  const { field, address, previous, value, destroyed } = change;
  if (field === 'balance') {
    const delta = BigInt(value) - BigInt(previous);
    return clause(reader, address, delta < 0n ? 'lost ' : 'gained ', ...ether(delta < 0n ? -delta : delta));
  }
  if (field === 'code') return destroyed ? clause(reader, address, 'was destroyed, with its storage') : clause(reader, address, 'now has ', ...valueWords(field, value));
  const fromTo = [' from ', ...valueWords(field, previous), ' to ', ...valueWords(field, value)];
  if (field === 'nonce') return clause(reader, address, 'raised its nonce', ...fromTo);
  const holder = reader.watched.has(address) ? undefined : keyAmong(reader.watched, change.hashedFrom);
  return holder
    ? clause(reader, address, 'changed a value that it stores for ', { address: holder }, ',', ...fromTo)
    : clause(reader, address, 'changed its ', { slot: change }, ...fromTo);
}

/**
 * Writes a field's value. A slot's has no type on the chain, so it is written as what it most likely is.
 * @param {Change['field']} field
 * @param {string} hex
 * @returns {Part[]}
 */
export function valueWords(field, hex) {
  if (field === 'code') {
    if (/^0xef0100.{40}$/.test(hex)) return ['its code delegated to ', { address: `0x${hex.slice(8)}` }];
    return [hex === '0x' ? 'no code' : `${plural(hex.length / 2 - 1, 'byte')} of code`];
  }
  const n = BigInt(hex);
  if (field === 'balance') return ether(n);
  if (n < amountLimit) return [{ amount: n, decimals: 0 }];
  return [n < addressLimit ? { address: `0x${hex.slice(-40)}` } : { id: hex }];
}
