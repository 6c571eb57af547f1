// Ties the URL, the connection and the drawing together.

import { drawChart } from './chart.js';
import { Connection } from './connection.js';
import { drawForm, drawRequests, showFormError } from './controls.js';
import { button, byId, el, setText } from './dom.js';
import { drawFeed } from './feed.js';
import { emptyFilter, fromFragment, toFragment } from './filter.js';
import { Book, grouped, plural } from './format.js';
import { Streams } from './streams.js';

/** @import { Status } from './core/wire.js' */

const config = /** @type {{wallets: {name: string, address: string}[] | null, names: Record<string, string> | null}} */ (
  JSON.parse(document.body.dataset.config ?? '{}'));
const wallets = config.wallets ?? [];
const chartAddress = /** @type {HTMLSelectElement} */ (byId('chart-address'));

let filter = emptyFilter();
let book = new Book(new Map());
/** @type {Status | undefined} */
let status;
/** @type {Streams | undefined} */
let streams;
let paused = false;
let scheduled = false;
let asking = false;
let shownNotices = '';

const connection = new Connection(`${location.protocol.replace('http', 'ws')}//${location.host}${location.pathname}`, (live) => {
  setText('connection', live ? 'Live' : 'Reconnecting').dataset.state = live ? 'live' : 'connecting';
  void refreshStatus();
});

async function refreshStatus() {
  if (asking) return;
  asking = true;
  const answer = /** @type {Status | undefined} */ (await connection.call('ethpush_status', []).catch(() => undefined));
  asking = false;
  if (!answer) return;
  status = answer;
  const { chainId, head, accountUpdates } = status;
  setText('chain', String(BigInt(chainId)));
  setText('head', head ? `#${grouped(Number(head))}` : '–');
  setText('lag', head && accountUpdates.head ? plural(Number(head) - Number(accountUpdates.head), 'block') : '–');
  setText('source', accountUpdates.source ?? '–').title = accountUpdates.reason;
  if (!streams) restart();
  streams?.advance(status);
}

function readLocation() {
  showFormError();
  try {
    filter = fromFragment(location.hash);
    if (!location.hash && wallets.length > 0) filter.addresses = [wallets[0].address];
  } catch (error) {
    filter = emptyFilter();
    showFormError(error);
  }
  const names = new Map([...wallets.map(({ address, name }) => /** @type {const} */ ([address, name])), ...Object.entries(config.names ?? {})]);
  for (const address of filter.addresses) names.set(address, names.get(address) ?? '');
  byId('feed').classList.toggle('with-receipts', filter.kinds.includes('receipts'));
  book = new Book(names);
  drawForm(filter, wallets.map(({ address }) => address), book, (changed) => {
    history.pushState(null, '', toFragment({ ...filter, ...changed }));
    readLocation();
  });
  restart();
}

function restart() {
  streams?.stop();
  // What to ask for depends on the account source, which a new server has yet to choose.
  streams = status?.accountUpdates.source ? new Streams(connection, filter, status, schedule) : undefined;
  drawRequests(streams?.requests ?? []);
  chartAddress.replaceChildren(...[...streams?.balances.keys() ?? []].map((address) => new Option(book.name(address), address)));
  setPaused(false);
}

/** @param {boolean} value */
function setPaused(value) {
  paused = value;
  setText('pause', paused ? 'Resume' : 'Pause').ariaPressed = String(paused);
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
  const blocks = streams?.activity.blocks ?? [];
  const received = streams?.activity.received ?? 0;
  setText('count', received > 0 ? plural(received, 'notification') : '');
  drawNotices();
  if (blocks[0] && blocks[0].removedBy.size === 0 && blocks[0].number > Number(status?.head)) void refreshStatus();

  const series = streams?.balances.get(chartAddress.value);
  byId('balance').hidden = !series?.points.length;
  if (streams && series?.points.length) drawChart(series, streams.reached);

  if (paused) return;
  setText('empty', emptyText()).hidden = blocks.length > 0;
  if (!drawFeed(byId('feed'), blocks, book)) schedule();
}

function emptyText() {
  if (!filter.all && filter.addresses.length === 0) return 'Add an address, or watch the whole chain.';
  if (streams?.failures.length) return 'Nothing has arrived.';
  if (!streams || streams.starting > 0) return 'Subscribing…';
  if (streams.requests.length === 0) return 'Choose something to show.';
  return 'Listening. Whatever happens next will appear here.';
}

function drawNotices() {
  const { note, failures = [] } = streams ?? {};
  const key = JSON.stringify([note, failures]);
  if (key === shownNotices) return;
  shownNotices = key;
  byId('notices').replaceChildren(
    ...(note ? [el('p', 'notice', note)] : []),
    ...failures.map((failure) => el('p', 'notice', failure, button('Start again', restart))),
  );
}

byId('pause').addEventListener('click', () => setPaused(!paused));
chartAddress.addEventListener('change', schedule);
addEventListener('popstate', readLocation);
setInterval(() => void refreshStatus(), 1000);
readLocation();
