// Numbers, hashes and addresses as people read them.

/** Words below this are read as numbers. Few addresses are that small, and few token balances larger. */
export const amountLimit = 1n << 128n;
export const addressLimit = 1n << 160n;
export const maxWord = (1n << 256n) - 1n;

/** @param {string} hex */
export const shortHex = (hex) => (hex.length <= 12 ? hex : `${hex.slice(0, 6)}…${hex.slice(-4)}`);

/** @param {number | bigint} n */
export const grouped = (n) => String(n).replace(/\B(?=(\d{3})+$)/g, ',');

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${grouped(n)} ${noun}${n === 1 ? '' : 's'}`;

/**
 * The address that a 32-byte word holds, if it has no more than that.
 * @param {string} word
 */
export const addressIn = (word) => (/^0x0{24}.{40}$/.test(word) ? `0x${word.slice(26)}` : undefined);

/**
 * Writes n / 10^decimals exactly, as the digits worth showing and the rest. A value that would read as zero shows three digits.
 * @param {bigint} n Not negative.
 * @param {number} decimals
 * @param {number} places How many decimals to show.
 */
export function splitDecimal(n, decimals, places = 6) {
  const unit = 10n ** BigInt(decimals);
  const digits = String(n % unit).padStart(decimals, '0').replace(/0+$/, '');
  const kept = n < unit ? Math.max(places, digits.search(/[1-9]/) + 3) : places;
  return [grouped(n / unit) + (digits && `.${digits.slice(0, kept)}`), digits.slice(kept)];
}

/**
 * A mapping's key, if it is large, is written as 12.5e18.
 * @param {bigint} n
 */
const keyNumber = (n) => (n < 10n ** 15n ? String(n) : `${splitDecimal(n, 18).join('')}e18`);

/** The addresses that the reader knows, with their names if any. */
export class Book {
  #hues;

  /** @param {Map<string, string>} names By lower-case address. */
  constructor(names) {
    this.names = names;
    this.#hues = new Map([...names.keys()].map((address, i) => [address, (250 + i * 137.5) % 360]));
  }

  /** @param {string} address */
  hasName(address) {
    return Boolean(this.names.get(address.toLowerCase()));
  }

  /** @param {string} address */
  name(address) {
    return this.names.get(address.toLowerCase()) || shortHex(address);
  }

  /**
   * Known addresses are spread around the colour wheel by the golden angle, so that no two look alike.
   * @param {string} address
   */
  hue(address) {
    return this.#hues.get(address.toLowerCase()) ?? parseInt(address.slice(-6), 16) % 360;
  }

  /**
   * Writes a slot's number or a mapping's key as what it most likely is.
   * @param {string} word
   */
  word(word) {
    const n = BigInt(word);
    const address = `0x${word.slice(-40)}`;
    if (n === maxWord) return 'max';
    if (n >= addressLimit) return shortHex(word);
    return n >= amountLimit || this.hasName(address) ? this.name(address) : keyNumber(n);
  }
}
