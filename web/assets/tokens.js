// Asks the tokens on screen for their symbols and decimals, one at a time, so that a slow node can't hold up the socket.

import { EthpushError } from './core/errors.js';
import { parseDecimals, parseSymbol } from './symbol.js';

/** @typedef {{symbol?: string, decimals?: number}} Token */

const selectors = { symbol: '0x95d89b41', decimals: '0x313ce567' };
const gas = '0x186a0'; // 100,000
const maxKnown = 10_000;
const retryAfter = 10_000;

export class Tokens {
  /** @type {Map<string, Token>} */
  #known = new Map();
  /** @type {Set<string>} Those that the node failed to ask, a moment ago. */
  #postponed = new Set();
  #asking = false;
  #connection;
  #onChange;

  /**
   * @param {import('./connection.js').Connection} connection
   * @param {() => void} onChange
   */
  constructor(connection, onChange) {
    this.#connection = connection;
    this.#onChange = onChange;
  }

  /**
   * Gives undefined for a token that isn't known yet. Ask again later.
   * @param {string} address
   */
  get(address) {
    const token = this.#known.get(address);
    if (!token && !this.#asking && !this.#postponed.has(address)) void this.#ask(address);
    return token;
  }

  forget() {
    this.#known.clear();
  }

  /** @param {string} to */
  async #ask(to) {
    this.#asking = true;
    try {
      const [symbol, decimals] = await Promise.all([this.#call(to, selectors.symbol), this.#call(to, selectors.decimals)]);
      if (this.#known.size === maxKnown) this.forget();
      this.#known.set(to, { symbol: parseSymbol(symbol), decimals: parseDecimals(decimals) });
    } catch {
      this.#postponed.add(to);
      setTimeout(() => this.#postponed.delete(to), retryAfter);
    }
    this.#asking = false;
    this.#onChange();
  }

  /**
   * Gives undefined if the contract has no answer, and throws if the node has none.
   * @param {string} to
   * @param {string} data
   */
  async #call(to, data) {
    try {
      return String(await this.#connection.call('eth_call', [{ to, data, gas }, 'latest']));
    } catch (error) {
      // Nodes agree on no code for a call that fails in the EVM.
      if (error instanceof EthpushError && /revert|gas|opcode|stack|jump|evm/i.test(error.message)) return undefined;
      throw error;
    }
  }
}
