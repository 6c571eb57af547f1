// The panel that shows the page's requests, for people to copy.

import { request } from './core/socket.js';
import { button, byId, el, redraw } from './dom.js';
import { copy, idValue } from './value.js';

/** @param {{title: string, params: import('./core/follow.js').Params}[]} requests */
export function drawRequests(requests) {
  byId('requests').hidden = requests.length === 0;
  redraw(byId('request-list'), requests.map(({ params }) => params), () => requests.map(({ title, params }, i) => {
    const json = request('eth_subscribe', params);
    const code = el('pre', '', ...highlight(layOut(json)));
    const details = Object.assign(el('details', '', el('summary', '', title), code), { open: i === 0 });
    const copyButton = button('', 'Copy', async () => {
      details.open = true; // it may be selected instead
      copyButton.textContent = await copy(JSON.stringify(json), code);
      setTimeout(() => (copyButton.textContent = 'Copy'), 1500);
    });
    return el('div', 'request', details, copyButton);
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
    // The button copies them all, so the keyboard needn't stop at each address.
    return el('span', 'string', ...(part.startsWith('"0x') ? ['"', Object.assign(idValue(part.slice(1, -1)), { tabIndex: -1 }), '"'] : [part]));
  });
}
