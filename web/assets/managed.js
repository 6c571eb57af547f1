// The client's lists and webhooks, for a reader who may manage them. The page only looks: it changes neither.

import { methodNotFound, toError } from './core/errors.js';
import { sleep } from './core/retry.js';
import { button, byId, el, setText, ShortList } from './dom.js';
import { grouped } from './format.js';
import { idValue } from './value.js';

/** @typedef {{name: string, size: number}} List */
/** @typedef {{id: string, url: string, request: unknown[], state: string, blockNumber: string, lastError: string | null, nextAttempt: string | null}} Webhook */

/** Those that need a person come first. */
const stateOrder = ['failed', 'retrying', 'paused', 'active'];

const lists = new ShortList(byId('list-rows'), 6);
const webhooks = new ShortList(byId('webhook-rows'), 4);

/**
 * Keeps both cards up to date for as long as the page is open.
 * @param {import('./connection.js').Connection} connection
 * @param {(watched: string) => void} watch
 */
export async function showManaged(connection, watch) {
  for (;;) {
    /** @type {[List[], Webhook[]]} */
    const [myLists, myWebhooks] = await Promise.all([ask(connection, 'lists', 'ethpush_getLists'), ask(connection, 'webhooks', 'ethpush_getWebhooks')]);
    lists.draw(myLists, () => myLists, (list) => listNode(list, watch));
    myWebhooks.sort((a, b) => stateOrder.indexOf(a.state) - stateOrder.indexOf(b.state));
    webhooks.draw(myWebhooks, () => myWebhooks, webhookNode);
    // The more there are, the more the answer costs. A hidden tab gets no frame, and asks nothing.
    await sleep(3000 + 10 * (myLists.length + myWebhooks.length));
    await new Promise(requestAnimationFrame);
  }
}

/**
 * Gives a card's rows. If there are none it has the card say why, or hides it from a reader who may not manage.
 * @template T
 * @param {import('./connection.js').Connection} connection
 * @param {string} card
 * @param {string} method
 */
async function ask(connection, card, method) {
  const answer = /** @type {T[] | Error} */ (await connection.callUntilAnswered(method, []).catch(toError));
  const rows = answer instanceof Error ? [] : answer;
  byId(card).hidden = methodNotFound(answer);
  setText(`${card}-empty`, answer instanceof Error ? answer.message : 'None yet.').hidden = rows.length > 0;
  return rows;
}

/**
 * @param {List} list
 * @param {(watched: string) => void} watch
 */
function listNode({ name, size }, watch) {
  const action = button('', 'Watch', () => watch(`list:${name}`));
  action.ariaLabel = `Watch the list ${name}`;
  return el('div', 'row heading', el('code', '', name), el('span', 'hint', size === 1 ? '1 address' : `${grouped(size)} addresses`), action);
}

/** @param {Webhook} webhook */
function webhookNode({ id, url, request, state, blockNumber, lastError, nextAttempt }) {
  return el('div', 'row',
    el('div', 'heading', el('code', '', url), el('span', `badge ${state}`, state)),
    el('p', 'hint', idValue(id), ` · ${String(request[0])}, delivered up to #${grouped(Number(blockNumber))}`),
    lastError !== null && el('p', 'error', lastError, nextAttempt !== null && ` · next try at ${new Date(nextAttempt).toLocaleTimeString()}`));
}
