// Numbers, hashes and addresses as people read them.

/** Words below this are read as numbers. Few addresses are that small, and few token balances larger. */
export const amountLimit = 1n << 128n;
export const addressLimit = 1n << 160n;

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
 * Writes n / 10^18, cut to `places` decimals. A value that would read as zero keeps three digits.
 * @param {bigint} n Not negative.
 * @param {number} places
 */
export function decimal(n, places) {
  const whole = n / 10n ** 18n;
  const digits = String(n % 10n ** 18n).padStart(18, '0');
  const kept = whole === 0n ? Math.max(places, digits.search(/[1-9]/) + 3) : places;
  const fraction = digits.slice(0, kept).replace(/0+$/, '');
  return grouped(whole) + (fraction && `.${fraction}`);
}

/**
 * Writes an amount too small for six decimals of ETH in gwei or wei, unless more `places` are asked for.
 * @param {bigint} wei
 */
export function ether(wei, places = 6) {
  if (places > 6 || wei === 0n || wei >= 10n ** 12n) return `${decimal(wei, places)} ETH`;
  return wei >= 10n ** 9n ? `${decimal(wei * 10n ** 9n, 2)} gwei` : `${grouped(wei)} wei`;
}

/**
 * A token's decimals are unknown here, but most have eighteen, so a large number is written as 12.5e18.
 * @param {bigint} n
 */
export const amount = (n, places = 6) => (n < 10n ** 15n ? String(n) : `${decimal(n, places)}e18`);

/**
 * @param {bigint} delta
 * @param {(n: bigint) => string} format
 */
export const signed = (delta, format) => (delta < 0n ? `−${format(-delta)}` : `+${format(delta)}`);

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
   * Writes a slot's value or a mapping's key as what it most likely is.
   * @param {string} word
   */
  word(word) {
    const n = BigInt(word);
    const address = `0x${word.slice(-40)}`;
    if (n === (1n << 256n) - 1n) return 'max';
    if (n >= addressLimit) return shortHex(word);
    return n >= amountLimit || this.hasName(address) ? this.name(address) : amount(n, 18);
  }
}
