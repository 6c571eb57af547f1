// What a token says of itself. Anyone can deploy one, so all of it is a stranger's text.
// `ethpush watch` reads it in the same way, and both are tested on the same cases.

const maxSymbolLength = 12;
// No amount has more digits than this.
const maxDecimals = 77;

/**
 * @param {string | undefined} returned By symbol(): a string, or a bytes32 in some early tokens.
 * @returns {string | undefined} Safe to show. One that could pass for the page's own words, or for another token's, is in quotes.
 */
export function parseSymbol(returned = '0x') {
  const hex = returned.slice(2);
  const bytes = hex.length === 64 ? hex.replace(/(00)+$/, '') : abiString(hex);
  const text = new TextDecoder('utf-8', { ignoreBOM: true }).decode(Uint8Array.from(bytes.match(/../g) ?? [], (byte) => parseInt(byte, 16)));
  // Without the look-behind, each space of a long run would be tried as the start of the last run.
  const letters = [...text.replace(/^ +|(?<! ) +$/g, '').replace(/[^\p{L}\p{N}\p{P}\p{S} ]/gu, '\ufffd')];
  if (letters.length === 0) return undefined;
  const symbol = letters.slice(0, maxSymbolLength).join('') + (letters.length > maxSymbolLength ? '…' : '');
  return /^[\w.$+-]+$/.test(symbol) ? symbol : `“${symbol}”`;
}

/**
 * Gives the bytes of an encoded string, or none if it is malformed.
 * @param {string} hex
 */
function abiString(hex) {
  const digitsAt = (/** @type {number} */ i) => 2 * Number(`0x${hex.slice(i, i + 64)}`);
  const start = digitsAt(0) + 64;
  const end = start + digitsAt(start - 64);
  return end <= hex.length ? hex.slice(start, end) : '';
}

/** @param {string | undefined} returned By decimals(). */
export const parseDecimals = (returned) => (returned?.length === 66 && Number(returned) <= maxDecimals ? Number(returned) : undefined);
