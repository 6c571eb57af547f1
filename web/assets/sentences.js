// A transfer in words. `ethpush watch --transfers` writes the same sentences, and both are tested on the same cases.

/** @import { Change } from './activity.js' */
/** @import { Transfer } from './core/wire.js' */
/** @import { Token } from './tokens.js' */

/** @typedef {string | {address: string} | {amount: bigint, decimals: number} | {symbol: string} | {id: string} | {slot: Change}} Part */

/**
 * @typedef {object} Sentence
 * @property {Part[]} parts
 * @property {'in' | 'out' | 'moved' | 'cost' | 'other' | 'failed'} tone Whether the watched address got or gave something, or neither.
 * @property {string} [mark] A reason to doubt it.
 */

/**
 * @typedef {object} Reader
 * @property {Set<string>} watched The addresses, without the lists.
 * @property {boolean} open A list or the whole chain is watched too.
 * @property {string} [alone] The one address that is watched, if that is all. Sentences about it leave it out.
 * @property {(address: string) => Token} token
 */

const zeroAddress = `0x${'0'.repeat(40)}`;

const marks = {
  exact: undefined,
  different: "the token's balances changed by another amount",
  none: 'no balance changed in the token: it may be counterfeit',
  unknown: "not checked against the token's balances",
};

/**
 * @param {Transfer} transfer
 * @param {boolean} throughContract Its transaction didn't call the token itself.
 * @param {Reader} reader
 * @returns {Sentence}
 */
export function transferSentence(transfer, throughContract, reader) {
  const { kind, from, to, token } = transfer;
  const [gives, gets] = [from, to].map((party) => party !== null && reader.watched.has(party));
  const side = gives === gets ? 'moved' : gets ? 'in' : 'out';
  const what = whatMoved(transfer, reader);
  const [payer, payee] = [from ?? zeroAddress, to ?? zeroAddress];
  const through = kind === 'internal' || (token && throughContract) ? [', through a contract'] : [];

  const words = () => {
    if (kind === 'fee') return clause(reader, payer, 'paid a fee of ', ...what);
    if (kind === 'tip') return clause(reader, payee, 'earned a tip of ', ...what);
    if (kind === 'reward') return clause(reader, payee, 'earned a mining reward of ', ...what);
    if (kind === 'withdrawal') return clause(reader, payee, 'received ', ...what, `, withdrawn from validator ${Number(transfer.validatorIndex)}`);
    if (kind === 'adjustment') return clause(reader, to ?? payer, to ? 'gained ' : 'lost ', ...what, " by the chain's own rules");
    if (token && from === zeroAddress) return clause(reader, payee, 'received ', ...what, ', newly minted');
    if (token && to === zeroAddress) return clause(reader, payer, 'burned ', ...what);
    if (side === 'in') return clause(reader, payee, 'received ', ...what, ' from ', { address: payer }, ...through);
    return clause(reader, payer, 'sent ', ...what, ' to ', { address: payee }, ...through);
  };
  const cost = kind === 'fee' || (kind === 'tip' && !gets);
  return { parts: words(), tone: cost ? 'cost' : side, mark: kind === 'erc20' ? marks[transfer.backing ?? 'unknown'] : undefined };
}

/**
 * @param {Reader} reader
 * @param {string} subject
 * @param {string} verb
 * @param {Part[]} rest
 * @returns {Part[]}
 */
export const clause = ({ alone }, subject, verb, ...rest) => (
  subject === alone ? [verb[0].toUpperCase() + verb.slice(1), ...rest] : [{ address: subject }, ` ${verb}`, ...rest]);

/**
 * @param {bigint} wei
 * @returns {Part[]}
 */
export const ether = (wei) => [{ amount: wei, decimals: 18 }, ' ETH'];

/**
 * A symbol never stands without its token's address.
 * @param {string} address
 * @param {Reader} reader
 * @returns {Part[]}
 */
export function tokenName(address, reader) {
  const { symbol } = reader.token(address);
  return symbol ? [{ symbol }, ' (', { id: address }, ')'] : ['token ', { id: address }];
}

/**
 * @param {bigint} amount
 * @param {string} address
 * @param {Reader} reader
 * @returns {Part[]}
 */
export function tokenAmount(amount, address, reader) {
  const { symbol, decimals } = reader.token(address);
  const link = decimals === undefined ? ` unit${amount === 1n ? '' : 's'} of ` : symbol ? ' ' : ' of ';
  return [{ amount, decimals: decimals ?? 0 }, link, ...tokenName(address, reader)];
}

/**
 * @param {string} id
 * @returns {Part}
 */
export const tokenId = (id) => ({ id: String(BigInt(id)) });

/**
 * @param {Transfer} transfer
 * @param {Reader} reader
 * @returns {Part[]}
 */
function whatMoved({ kind, token, amount, tokenId: id = '0x0' }, reader) {
  if (!token) return ether(BigInt(amount));
  if (kind === 'erc20') return tokenAmount(BigInt(amount), token, reader);
  const which = [tokenId(id), ' of ', ...tokenName(token, reader)];
  return kind === 'erc721' ? ['NFT #', ...which] : [{ amount: BigInt(amount), decimals: 0 }, ' of item #', ...which];
}
