// Hashes, addresses and amounts. Each is drawn short, but its text is whole: the rest only has no width, so
// selecting and the browser's search find all of it. Focus shows the whole value, and a click or Enter copies it.

import { byId, el, setText } from './dom.js';
import { splitDecimal } from './format.js';

/** @import { Book } from './format.js' */

/**
 * @param {string} className
 * @param {string} whole What is copied.
 * @param {(Node | string | false)[]} children
 */
function value(className, whole, ...children) {
  const node = el('span', `value ${className}`, ...children);
  Object.assign(node, { tabIndex: 0, role: 'button', title: whole });
  return node;
}

/** @param {string} text */
const cut = (text) => el('span', 'cut', text);

/** @param {string} id A hash, or the like. */
export const idValue = (id) => value('id', id, ...(id.length <= 12 ? [id] : [id.slice(0, 6), cut(id.slice(6, -4)), id.slice(-4)]));

/**
 * An address as a coloured dot and its name, if it has one.
 * @param {string} address
 * @param {Book} book
 */
export function addressValue(address, book) {
  const node = book.hasName(address) ? value('', address, book.name(address), el('span', 'cut unmarked', ` (${address})`)) : idValue(address);
  node.classList.add('address');
  node.style.setProperty('--hue', String(book.hue(address)));
  return node;
}

/**
 * @param {bigint} n
 * @param {number} decimals
 */
export function amountValue(n, decimals) {
  const [shown, rest] = splitDecimal(n, decimals);
  return value('amount', (shown + rest).replaceAll(',', ''), shown, rest !== '' && cut(rest));
}

/**
 * Copies text, and says what came of that. Only HTTPS and localhost pages have a clipboard, so others get a selection.
 * @param {string} text
 * @param {HTMLElement} node Shows the text.
 */
export async function copy(text, node) {
  try {
    await navigator.clipboard.writeText(text);
    return 'Copied';
  } catch {
    getSelection()?.selectAllChildren(node);
    return 'Selected';
  }
}

/** @param {EventTarget | null} target */
const valueAt = (target) => (target instanceof Element ? /** @type {HTMLElement | null} */ (target.closest('.value')) : null);

/** @param {HTMLElement | null} node */
function showWhole(node) {
  byId('whole').hidden = !node;
  setText('whole-text', node?.title ?? '');
  setText('whole-hint', 'Enter copies it');
}

/** @param {HTMLElement} node */
async function copyValue(node) {
  showWhole(node);
  setText('whole-hint', await copy(node.title, byId('whole-text')));
}

export function listenForValues() {
  const selecting = () => getSelection()?.isCollapsed === false;
  document.addEventListener('focusin', ({ target }) => byId('whole').contains(/** @type {Node} */ (target)) || showWhole(valueAt(target)));
  document.addEventListener('click', ({ target }) => {
    const node = valueAt(target);
    if (node && !selecting()) void copyValue(node);
    else if (!node && !byId('whole').contains(/** @type {Node} */ (target))) showWhole(null);
  });
  document.addEventListener('keydown', (event) => {
    const node = valueAt(event.target);
    if (event.key === 'Escape') showWhole(null);
    if (!node || (event.key !== 'Enter' && event.key !== ' ')) return;
    event.preventDefault();
    void copyValue(node);
  });
  document.addEventListener('copy', (event) => {
    const node = valueAt(document.activeElement);
    if (!node || (selecting() && getSelection()?.containsNode(node, true))) return;
    event.preventDefault();
    event.clipboardData?.setData('text/plain', node.title);
  });
}
