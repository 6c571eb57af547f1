// Keccak-256, which browsers lack. It only checks typed addresses and links the
// preimages of the few slots on screen, so it is written to be short and not to be fast.

const laneMask = (1n << 64n) - 1n;
const rate = 136;

/**
 * @param {bigint} lane
 * @param {number} bits
 */
const rotate = (lane, bits) => ((lane << BigInt(bits)) | (lane >> BigInt(64 - bits))) & laneMask;

/** @param {bigint[]} state 25 lanes, with (x, y) at x + 5y. */
function permute(state) {
  let register = 1; // generates the round constants
  for (let round = 0; round < 24; round++) {
    const parity = [0, 1, 2, 3, 4].map((x) => state[x] ^ state[x + 5] ^ state[x + 10] ^ state[x + 15] ^ state[x + 20]);
    const mixed = state.map((lane, i) => lane ^ parity[(i + 4) % 5] ^ rotate(parity[(i + 1) % 5], 1));

    const moved = [...mixed];
    for (let t = 1, x = 1, y = 0; t <= 24; t++) {
      const lane = mixed[x + 5 * y];
      [x, y] = [y, (2 * x + 3 * y) % 5];
      moved[x + 5 * y] = rotate(lane, ((t * (t + 1)) / 2) % 64);
    }

    moved.forEach((lane, i) => {
      const row = i - (i % 5);
      state[i] = lane ^ (~moved[row + ((i + 1) % 5)] & moved[row + ((i + 2) % 5)]);
    });

    for (let bit = 0; bit < 7; bit++) {
      if (register & 1) state[0] ^= 1n << BigInt(2 ** bit - 1);
      register = (register << 1) ^ (register & 0x80 ? 0x171 : 0);
    }
  }
}

/**
 * @param {string} hex Bytes in hex, with no 0x.
 * @returns {bigint} The hash, as a big-endian number.
 */
export function keccak256(hex) {
  const length = hex.length / 2;
  const padded = new Uint8Array(length + rate - (length % rate));
  for (let i = 0; i < length; i++) padded[i] = parseInt(hex.slice(2 * i, 2 * i + 2), 16);
  padded[length] ^= 0x01;
  padded[padded.length - 1] ^= 0x80;

  const view = new DataView(padded.buffer);
  const state = Array.from({ length: 25 }, () => 0n);
  for (let start = 0; start < padded.length; start += rate) {
    for (let i = 0; i < rate / 8; i++) state[i] ^= view.getBigUint64(start + 8 * i, true);
    permute(state);
  }
  return state.slice(0, 4).reduce((hash, lane) => {
    view.setBigUint64(0, lane, true);
    return (hash << 64n) | view.getBigUint64(0);
  }, 0n);
}
