// Ties the URL, the server and the drawing together.

import { Activity } from './activity.js';
import { BalanceCard } from './balance.js';
import { drawForm, showFormProblems } from './controls.js';
import { button, byId, el, redraw, setText } from './dom.js';
import { Feed } from './feed.js';
import { fromFragment, isList, stillMatches, toFragment } from './filter.js';
import { Book, grouped, plural } from './format.js';
import { showManaged } from './managed.js';
import { drawRequests } from './requests.js';
import { Server } from './server.js';
import { Streams } from './streams.js';
import { Tokens } from './tokens.js';
import { listenForValues } from './value.js';

/** @import { Filter } from './filter.js' */

const config = /** @type {{wallets: {name: string, address: string}[] | null, names: Record<string, string> | null}} */ (
  JSON.parse(document.body.dataset.config ?? '{}'));
const wallets = config.wallets ?? [];

const activity = new Activity();
const server = new Server(onStatus, startOver);
const { connection } = server;
const tokens = new Tokens(connection, schedule);
const feed = new Feed(activity, schedule);
const balance = new BalanceCard(activity, connection, schedule);

let { filter } = fromFragment('');
/** @type {import('./step.js').Context} */
let context;
/** @type {Streams | undefined} */
let streams;
let startedOver = false;
let scheduled = false;

/** @param {Partial<Filter>} changed */
function changeFilter(changed) {
  history.pushState(null, '', toFragment({ ...filter, ...changed }));
  readLocation();
}

function readLocation() {
  const before = filter;
  const link = fromFragment(location.hash || `#watch=${wallets[0]?.address ?? ''}`);
  filter = link.filter;
  showFormProblems(link.problems.map((problem) => `Left out of the link: ${problem}`));

  const addresses = filter.watched.filter((watched) => !isList(watched));
  const names = new Map([...wallets.map(({ address, name }) => /** @type {const} */ ([address, name])), ...Object.entries(config.names ?? {})]);
  for (const address of addresses) names.set(address, names.get(address) ?? '');
  const book = new Book(names);
  const open = filter.all || addresses.length < filter.watched.length;
  context = { book, tokens, connection, reader: { watched: new Set(addresses), open, alone: !open && addresses.length === 1 ? addresses[0] : undefined } };
  drawForm(filter, wallets.map(({ address }) => address), book, changeFilter);
  balance.offer(addresses, book);
  feed.pause(false);
  restart(before);
}

/** The highest block of the chosen finality, if the server has one. */
function finalBlock() {
  const { head, safe, finalized } = server.status ?? {};
  const number = { latest: head, safe, finalized }[filter.finality];
  return number ? Number(number) : undefined;
}

/**
 * Replaces the streams. What still matches stays in view while the new ones read it again, with all that came between.
 * @param {Filter} before
 */
function restart(before = filter) {
  streams?.stop();
  activity.keep(stillMatches(before, filter));
  if (filter.finality !== 'latest') activity.drop(({ number }) => number > (finalBlock() ?? -1));
  if (filter.finality !== before.finality) balance.forget();
  const { status } = server;
  // What to ask for depends on the account source, which a new server has yet to choose.
  streams = status?.accountUpdates.source && finalBlock() !== undefined ? new Streams(connection, filter, status, activity, schedule) : undefined;
  schedule();
}

function startOver() {
  startedOver = true;
  activity.drop(() => true);
  tokens.forget();
  balance.forget();
  feed.pause(false);
  restart();
}

function onStatus() {
  if (streams?.onAnotherChain) startOver();
  else if (server.status && (!streams || streams.outdatedBy(server.status))) restart();
  schedule();
}

// Messages only change the model. Drawing waits for a frame, and for a hidden tab to be shown.
function schedule() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    draw();
  });
}

function draw() {
  const { status } = server;
  const [newest] = activity.blocks;
  if (newest?.source === 'live' && !newest.abandoned && newest.number > Number(status?.head)) void server.refresh();
  server.draw();
  drawNotices();
  drawRequests(streams?.all ?? []);
  // The genesis block is final from the start, and its balances answer nobody's question.
  const final = filter.finality === 'latest' ? finalBlock() : finalBlock() || undefined;
  balance.draw(streams, final === undefined ? undefined : Math.min(final, Number(status?.accountUpdates.head ?? final)));
  setText('waiting', waitingText()).hidden = filter.finality === 'latest' || !status;
  setText('empty', emptyText()).hidden = activity.blocks.length > 0;
  feed.draw(context, streams);
}

function waitingText() {
  const { finality } = filter;
  const final = finalBlock();
  const [oldest, head] = [server.status?.oldest, server.status?.head].map(Number);
  if (final === undefined) return `Waiting for the node to name a ${finality} block. Not every chain has them.`;
  if (final === 0) return `Waiting for the first ${finality} block. This chain is too young to have one: it has made ${plural(head, 'block')}.`;
  if (final < oldest) return `Waiting for the ${finality} block, now #${grouped(final)}, to reach #${grouped(oldest)}, the oldest that the server has.`;
  return `Showing the chain up to its ${finality} block, #${grouped(final)}, which is ${plural(head - final, 'block')} below the head. Later blocks show once they are ${finality}.`;
}

function emptyText() {
  if (!filter.all && filter.watched.length === 0) return 'Add an address, or watch the whole chain.';
  if (filter.kinds.length === 0 || streams?.all.length === 0) return 'Choose something to show.';
  if (streams?.failed.length) return 'Nothing has arrived.';
  if (filter.finality !== 'latest' && (!finalBlock() || streams?.history?.searching === false)) return `Nothing ${filter.finality} so far.`;
  if (!streams?.history) return 'Subscribing…';
  return streams.history.searching ? 'Searching…' : 'Nothing so far. Whatever happens next will appear here.';
}

function drawNotices() {
  const notes = [server.warning, ...streams?.notes ?? []].filter((note) => note !== undefined);
  const failed = streams?.failed ?? [];
  const failures = [...new Set(failed.map(({ failure }) => failure?.message))].map((message) => (
    `${failed.filter(({ failure }) => failure?.message === message).map(({ title }) => title).join(', ')} stopped: ${message}.`));
  redraw(byId('notices'), [notes, failures, startedOver], () => [
    ...notes.map((note) => el('p', 'notice', note)),
    ...failures.map((failure) => el('p', 'notice', failure, button('', 'Start again', () => restart()))),
    ...(startedOver ? [el('p', 'notice', 'The server came back without the blocks that this page had seen, as after a restart of a development chain. The page has started over.',
      button('', 'Dismiss', () => {
        startedOver = false;
        schedule();
      }))] : []),
  ]);
}

addEventListener('popstate', readLocation);
listenForValues();
readLocation();
void showManaged(connection, (list) => changeFilter({ all: false, watched: [...new Set([...filter.watched, list])] }));
