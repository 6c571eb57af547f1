// Draws sentences.

import { el } from './dom.js';
import { Book } from './format.js';
import { slotPath } from './slot.js';
import { addressValue, amountValue, idValue } from './value.js';

/** @import { Part, Sentence } from './sentences.js' */

/**
 * @param {Sentence} sentence
 * @param {Book} book
 */
export function sentenceNode({ parts, tone, mark }, book) {
  return el('p', `sentence ${mark ? 'marked' : tone}`, el('span', 'words', ...partNodes(parts, book)), mark && el('span', 'badge', mark));
}

/**
 * @param {Part[]} parts
 * @param {Book} book
 * @returns {(Node | string)[]}
 */
export function partNodes(parts, book) {
  return parts.map((part) => {
    if (typeof part === 'string') return part;
    if ('address' in part) return addressValue(part.address, book);
    if ('amount' in part) return amountValue(part.amount, part.decimals);
    if ('id' in part) return idValue(part.id);
    // A symbol that is written from right to left must not reorder the words around it.
    if ('symbol' in part) return el('bdi', 'symbol', part.symbol);
    return slotNode(part.slot, book);
  });
}

/** Spells addresses out, for a path whose addresses are then drawn like any other. */
class WholeAddresses extends Book {
  /** @param {string} address */
  name(address) {
    return address;
  }
}

/**
 * @param {import('./activity.js').Change} change
 * @param {Book} book
 */
function slotNode({ slot = '', hashedFrom = {} }, book) {
  const pieces = slotPath(slot, hashedFrom, new WholeAddresses(book.names)).split(/(0x[0-9a-f]{40})/);
  return el('code', '', 'slot ', ...pieces.map((piece, i) => (i % 2 === 0 ? piece : addressValue(piece, book))));
}
