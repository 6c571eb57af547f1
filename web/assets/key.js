// The API key. It is kept for the tab and out of the address bar, so that a shared link doesn't carry it.

import { byId, setText } from './dom.js';

const form = byId('key-form');
const input = /** @type {HTMLInputElement} */ (byId('key'));

// The tab's last key is tried only once the server has asked for one, as a server without keys refuses any path.
let key = location.pathname.replace(/^\/+|\/+$/g, '');
let accepted = false;
history.replaceState(null, '', `/${location.hash}`);

export const socketURL = () => `${location.protocol.replace('http', 'ws')}//${location.host}/${encodeURIComponent(key)}`;

export function keyAccepted() {
  accepted = true;
  sessionStorage.setItem('key', key);
  form.hidden = true;
  input.value = '';
}

/**
 * Says why the server refused the page, and resolves once the reader has given another key.
 * @returns {Promise<void>}
 */
export async function askForKey() {
  const stored = sessionStorage.getItem('key');
  sessionStorage.removeItem('key');
  if (stored && !key) {
    [key, accepted] = [stored, true];
    return undefined;
  }
  const cause = accepted ? 'The server no longer accepts your API key. It may have been revoked.' : 'The server doesn’t know that API key.';
  setText('key-problem', key ? cause : 'This server needs an API key.');
  accepted = false;
  form.hidden = false;
  input.focus();
  input.select();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      key = input.value.trim();
      resolve();
    };
  });
}
