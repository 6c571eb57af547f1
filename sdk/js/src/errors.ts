import type { Hex } from 'viem';

/** A JSON-RPC error from the server, such as 4444 (older than what is retained) or -32002 (a gap). */
export class EthpushError extends Error {
  override readonly name = 'EthpushError';
  readonly code: number;
  /** Where to go on from, for the codes that say so. */
  readonly data: { reason?: 'behind' | 'unknown'; from?: Hex; to?: Hex; cursor?: string; oldest?: Hex };

  constructor(error: { code: number; message: string; data?: unknown }) {
    super(`${error.message} (code ${error.code})`);
    this.code = error.code;
    this.data = typeof error.data === 'object' && error.data !== null ? error.data : {};
  }
}

/** Trouble below JSON-RPC. */
export class ConnectionError extends Error {
  override readonly name = 'ConnectionError';

  constructor(
    message: string,
    /** Whether trying again is sure to be worthwhile, sure not to be, or neither. */
    readonly outlook: 'busy' | 'refused' | 'unknown' = 'unknown',
    /** The error in the close frame, if the server ended the subscription. */
    readonly ended?: EthpushError,
  ) {
    super(message);
  }
}

export function httpError(status: number, message: string): ConnectionError {
  if (status === 429 || status === 503) return new ConnectionError(message, 'busy');
  return new ConnectionError(message, [401, 403, 413].includes(status) ? 'refused' : 'unknown');
}

/**
 * Whether the same request to the same server may work later.
 * `accepted` says that some server has accepted this subscription before.
 */
export function retryable(error: Error, accepted: boolean): boolean {
  if (error instanceof ConnectionError) return error.outlook === 'busy' || (error.outlook === 'unknown' && accepted);
  if (!(error instanceof EthpushError)) return false;
  // A filter that was once accepted isn't too large, so a limit means a busy server.
  if (error.code === -32005) return accepted;
  return error.code === -32603 || error.code === -32000 || (error.code === -32001 && error.data.reason === 'behind');
}

export const toError = (thrown: unknown): Error => (thrown instanceof Error ? thrown : new Error(String(thrown)));
