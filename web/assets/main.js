// Ties the URL, the server and the drawing together.

import { Activity } from './activity.js';
import { BalanceCard } from './balance.js';
import { drawForm, showFormProblems } from './controls.js';
import { Feed } from './feed.js';
import { adding, fromFragment, isList, stillMatches, toFragment } from './filter.js';
import { Book } from './format.js';
import { showManaged } from './managed.js';
import { drawNotices, drawWaiting, sayStartedOver } from './notices.js';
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

/**
 * Replaces the streams. What still matches stays in view while the new ones read it again, with all that came between.
 * @param {Filter} before
 */
function restart(before = filter) {
  streams?.stop();
  activity.keep(stillMatches(before, filter));
  const final = server.highest(filter.finality);
  if (filter.finality !== 'latest') activity.drop(({ number }) => number > (final ?? -1));
  if (filter.finality !== before.finality) balance.forget();
  const { status } = server;
  // What to ask for depends on the account source, which a new server has yet to choose.
  streams = status?.accountUpdates.source && final !== undefined ? new Streams(connection, filter, status, activity, schedule) : undefined;
  schedule();
}

function startOver() {
  sayStartedOver();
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
  server.draw(activity.blocks[0]?.number);
  drawNotices(server, streams, () => restart());
  drawWaiting(server, filter, streams, activity.blocks.length === 0);
  drawRequests(streams?.all ?? []);
  balance.draw(streams, server.highestWithChanges(filter.finality));
  feed.draw(context, streams);
}

addEventListener('popstate', readLocation);
listenForValues();
readLocation();
void showManaged(connection, (list) => changeFilter(adding(filter, [list])));
