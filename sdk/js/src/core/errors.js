/** @import { Hex, RpcError } from './wire.js' */

/** A JSON-RPC error from the server, such as 4444 (older than what is retained) or -32002 (a gap). */
export class EthpushError extends Error {
  /** @readonly */
  name = 'EthpushError';

  /** @param {RpcError} error */
  constructor(error) {
    super(`${error.message} (code ${error.code})`);
    /** @readonly */
    this.code = error.code;
    /**
     * Where to go on from, for the codes that say so.
     * @readonly
     * @type {{reason?: 'behind' | 'unknown', from?: Hex, to?: Hex, cursor?: string, oldest?: Hex}}
     */
    this.data = typeof error.data === 'object' && error.data !== null ? error.data : {};
  }
}

/** A failure below JSON-RPC. */
export class ConnectionError extends Error {
  /** @readonly */
  name = 'ConnectionError';
  /** @type {number | undefined} Set if an HTTP reply came. */
  status;

  /**
   * @param {string} message
   * @param {'busy' | 'refused' | 'unknown'} kind Whether trying again is sure to be worthwhile, sure not to be, or neither.
   * @param {EthpushError} [ended] The error in the close frame, if the server ended the subscription.
   */
  constructor(message, kind = 'unknown', ended) {
    super(message);
    this.kind = kind;
    this.ended = ended;
  }
}

/**
 * @param {number} status
 * @param {string} message
 */
export function httpError(status, message) {
  const error = new ConnectionError(message, [429, 503].includes(status) ? 'busy' : 'unknown');
  if ([401, 403, 413].includes(status)) error.kind = 'refused';
  error.status = status;
  return error;
}

export const noCursor = 'a message has no cursor: check that this is an ethpush server';

/**
 * @param {unknown} error
 * @returns {error is EthpushError & {code: -32601}}
 */
export const methodNotFound = (error) => error instanceof EthpushError && error.code === -32601;

/**
 * The code is also that of a filter that has expired, which subscribing again puts right.
 * @param {EthpushError} error
 */
export const listNotFound = (error) => error.code === -32000 && error.message.startsWith('list not found');

/**
 * Whether the same request to the same server may work later.
 * @param {Error} error
 * @param {boolean} accepted Some server has accepted the request before.
 * @param {boolean} [waitForServer] A server that is down is retried even if none has.
 */
export function retryable(error, accepted, waitForServer = false) {
  if (error instanceof ConnectionError) {
    const down = !error.status || error.status >= 500; // a gateway whose server is down answers 502 or 504
    return error.kind === 'busy' || (error.kind === 'unknown' && (accepted || (waitForServer && down)));
  }
  if (!(error instanceof EthpushError)) return false;
  // A filter that was once accepted isn't too large, so a limit means a busy server.
  if (error.code === -32005) return accepted;
  if (error.code === -32000) return !listNotFound(error);
  return error.code === -32603 || (error.code === -32001 && error.data.reason === 'behind');
}

/** @param {unknown} thrown */
export const toError = (thrown) => (thrown instanceof Error ? thrown : new Error(String(thrown)));
