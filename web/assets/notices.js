// What the page says when the activity isn't the whole story: what is wrong, and what it waits for.

import { button, byId, el, redraw, setText } from './dom.js';
import { grouped, plural } from './format.js';

/** @import { Filter } from './filter.js' */
/** @import { Server } from './server.js' */
/** @import { Streams } from './streams.js' */

/**
 * @param {Server} server
 * @param {Streams | undefined} streams
 * @param {() => void} restart
 */
export function drawNotices(server, streams, restart) {
  const notes = [server.warning, ...streams?.notes ?? []].filter((note) => note !== undefined);
  const failed = streams?.failed ?? [];
  const failures = [...new Set(failed.map(({ failure }) => failure?.message))].map((message) => (
    `${failed.filter(({ failure }) => failure?.message === message).map(({ title }) => title).join(', ')} stopped: ${message}.`));
  redraw(byId('troubles'), [notes, failures], () => [
    ...notes.map((note) => el('p', 'notice', note)),
    ...failures.map((failure) => el('p', 'notice', failure, button('', 'Start again', restart))),
  ]);
}

export function sayStartedOver() {
  const text = 'The server came back without the blocks that this page had seen, as after a restart of a development chain. The page has started over.';
  byId('events').replaceChildren(el('p', 'notice', text, button('', 'Dismiss', () => byId('events').replaceChildren())));
}

/**
 * @param {Server} server
 * @param {Filter} filter
 * @param {Streams | undefined} streams
 * @param {boolean} empty There is no activity to show.
 */
export function drawWaiting(server, filter, streams, empty) {
  setText('waiting', finalityText(server, filter)).hidden = filter.finality === 'latest' || !server.status;
  setText('empty', emptyText(server, filter, streams)).hidden = !empty;
}

/**
 * @param {Server} server
 * @param {Filter} filter
 */
function finalityText(server, { finality }) {
  const final = server.highest(finality);
  const [oldest, head] = [server.status?.oldest, server.status?.head].map(Number);
  if (final === undefined) return `Waiting for the node to name a ${finality} block. Not every chain has them.`;
  if (final === 0) return `Waiting for the first ${finality} block. This chain is too young to have one: it has made ${plural(head, 'block')}.`;
  if (final < oldest) return `Waiting for the ${finality} block, now #${grouped(final)}, to reach #${grouped(oldest)}, the oldest that the server has.`;
  return `Showing the chain up to its ${finality} block, #${grouped(final)}, which is ${plural(head - final, 'block')} below the head. Later blocks show once they are ${finality}.`;
}

/**
 * @param {Server} server
 * @param {Filter} filter
 * @param {Streams | undefined} streams
 */
function emptyText(server, { all, watched, kinds, finality }, streams) {
  if (!all && watched.length === 0) return 'Add an address, or watch the whole chain.';
  if (kinds.length === 0 || streams?.all.length === 0) return 'Choose something to show.';
  if (streams?.failed.length) return 'Nothing has arrived.';
  if (streams?.history?.searching) return 'Searching…';
  if (finality !== 'latest' && server.status) return `Nothing ${finality} so far.`;
  return streams?.history ? 'Nothing so far. Whatever happens next will appear here.' : 'Subscribing…';
}
