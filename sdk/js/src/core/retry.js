// The one way to wait: a sleep that a signal can end, and an exponential back-off with jitter.

/**
 * Resolves after `ms`, or as soon as the signal aborts.
 * @param {number} ms
 * @param {AbortSignal} [signal]
 * @returns {Promise<void>}
 */
export function sleep(ms, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : ms);
    signal?.addEventListener('abort', wake);
  });
}

const firstPause = 100;
const longestPause = 5000;

/** A series of pauses, each about twice the last. */
export class Backoff {
  #next = firstPause;

  /** @param {AbortSignal} [signal] */
  wait(signal) {
    const pause = this.#next;
    this.#next = Math.min(2 * pause, longestPause);
    // The jitter spreads out the clients of a server that has just restarted.
    return sleep((pause * (1 + Math.random())) / 2, signal);
  }

  reset() {
    this.#next = firstPause;
  }
}
