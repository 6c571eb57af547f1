// The form that edits the filter, and the panel that shows its requests.

import { request } from './core/socket.js';
import { addressTag, button, byId, el, setText, titled } from './dom.js';
import { parseAddresses } from './filter.js';

/** @import { Filter } from './filter.js' */

const input = /** @type {HTMLInputElement} */ (byId('address'));
const finality = /** @type {HTMLSelectElement} */ (byId('finality'));
const kinds = [...byId('kinds').querySelectorAll('input')];

/** @param {unknown} [error] Leave it out to clear the last one. */
export function showFormError(error) {
  setText('address-error', error instanceof Error ? error.message : '');
  input.setAttribute('aria-invalid', String(error instanceof Error));
}

/**
 * @param {Filter} filter
 * @param {string[]} demoWallets
 * @param {import('./format.js').Book} book
 * @param {(changed: Partial<Filter>) => void} change
 */
export function drawForm(filter, demoWallets, book, change) {
  const chips = [...new Set([...demoWallets, ...filter.addresses])].map((address) => {
    const watched = filter.addresses.includes(address);
    const others = filter.addresses.filter((other) => other !== address);
    const chip = button(addressTag(address, book), () => change({ all: false, addresses: watched ? others : [...others, address] }));
    chip.ariaPressed = String(watched);
    return chip;
  });
  const all = titled(button('Whole chain', () => change({ all: !filter.all, addresses: [] })), 'Every receipt and every change');
  all.ariaPressed = String(filter.all);

  const list = byId('wallets');
  const focused = [...list.children].findIndex((chip) => chip === document.activeElement);
  list.replaceChildren(...chips, all);
  [...chips, all][focused]?.focus();

  for (const box of kinds) {
    box.checked = filter.kinds.includes(box.value);
    box.onchange = () => change({ kinds: kinds.filter(({ checked }) => checked).map(({ value }) => value) });
  }
  finality.value = filter.finality;
  finality.onchange = () => change({ finality: finality.value });

  input.oninput = () => showFormError();
  byId('filter').onsubmit = (event) => {
    event.preventDefault();
    try {
      const added = parseAddresses(input.value);
      input.value = '';
      if (added.length > 0) change({ all: false, addresses: [...new Set([...filter.addresses, ...added])] });
    } catch (error) {
      showFormError(error);
    }
  };
}

/** @param {{title: string, params: import('./core/follow.js').Params}[]} requests */
export function drawRequests(requests) {
  byId('requests').hidden = requests.length === 0;
  byId('request-list').replaceChildren(...requests.map(({ title, params }) => {
    const json = request('eth_subscribe', params);
    const code = el('pre', '', ...highlight(layOut(json)));
    const copy = button('Copy', () => void copyText(JSON.stringify(json), code, copy));
    return el('div', 'request', el('div', 'heading', el('h3', '', title), copy), code);
  }));
}

/**
 * Lays JSON out for a narrow column, with no line for a bracket alone.
 * @param {unknown} value
 * @returns {string}
 */
function layOut(value, indent = '') {
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  const inner = `${indent}  `;
  if (Array.isArray(value)) {
    if (value.length === 1) return `[${layOut(value[0], indent)}]`;
    return `[\n${value.map((item) => inner + layOut(item, inner)).join(',\n')}]`;
  }
  const members = Object.entries(value).map(([key, member]) => `"${key}": ${layOut(member, inner)}`);
  return `{ ${members.join(`,\n${inner}`)} }`;
}

/** @param {string} json With no escapes in its strings. */
function highlight(json) {
  return json.split(/("[^"]*":?)/).map((part) => {
    if (!part.startsWith('"')) return part;
    if (part.endsWith(':')) return el('span', 'key', part);
    return part.startsWith('"0x') ? el('span', 'string', '"', titled(el('span', 'long', part.slice(1, -1)), part), '"') : el('span', 'string', part);
  });
}

/**
 * @param {string} text
 * @param {HTMLElement} code
 * @param {HTMLElement} label
 */
async function copyText(text, code, label) {
  try {
    await navigator.clipboard.writeText(text);
    label.textContent = 'Copied';
  } catch {
    // Only HTTPS and localhost pages have a clipboard.
    getSelection()?.selectAllChildren(code);
    label.textContent = 'Selected';
  }
  setTimeout(() => (label.textContent = 'Copy'), 1500);
}
