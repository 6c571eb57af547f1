// Follows or reads a stream, and prints it in the wire's form again for the oracle to
// check. Anything that the typed values lose or get wrong shows up there.
import { ethpushActions } from 'ethpush';
import { createPublicClient, fallback, http, toHex, webSocket } from 'viem';

const job = JSON.parse(process.argv[2]);
const transports = job.urls.map((url) => (url.startsWith('ws') ? webSocket(url) : http(url, { timeout: job.timeout })));
const transport = transports.length > 1 ? fallback(transports) : transports[0];
const client = createPublicClient({ transport, pollingInterval: job.interval ?? 50 }).extend(ethpushActions);

const print = (value) => console.log(JSON.stringify(value));

const timeToWire = (blockTimestamp) => withHexNumbers({ blockTimestamp });

function updateToWire(update) {
  const { type, blockHash, blockNumber, cause, transactionHash, transactionIndex, removed, cursor } = update;
  const wire = { blockHash, blockNumber: Number(blockNumber), cause, removed, cursor, ...(job.includeTimestamp && timeToWire(update.blockTimestamp)) };
  if (cause === 'transaction') Object.assign(wire, { transactionHash, transactionIndex: toHex(transactionIndex) });
  if (type !== 'storage') {
    const hex = (value) => (type === 'code' ? value : toHex(value));
    return { ...wire, address: update.address, [`${type}Update`]: hex(update.value), previous: hex(update.previous), destroyed: update.destroyed || undefined };
  }
  wire.storageUpdate = {};
  for (const { address, slot, previous, value, preimages, offset } of update.slots) {
    (wire.storageUpdate[address] ??= {})[slot] = {
      previous,
      value,
      preKeccak256StorageKey: preimages.length > 0 ? preimages : undefined,
      offset: offset > 0n ? toHex(offset) : undefined,
    };
  }
  return wire;
}

function withHexNumbers(item) {
  return JSON.parse(JSON.stringify(item, (key, value) => {
    const type = { transactionIndex: 'number', logIndex: 'number' }[key] ?? (/^amount$|Number$|Timestamp$|Index$|Id$/.test(key) && 'bigint');
    if (type && value !== undefined && typeof value !== type) throw new TypeError(`${key} is no ${type}`);
    return type && value !== undefined ? toHex(value) : value;
  }));
}

function receiptToWire({ raw, removed, cursor, blockNumber, blockTimestamp }) {
  return { ...raw, removed, cursor, blockNumber: toHex(blockNumber), ...(job.includeTimestamp && timeToWire(blockTimestamp)) };
}

const [name, callback, toWire, filter] = {
  transactionReceipts: ['TransactionReceipts', 'onReceipt', receiptToWire, job.list && { addresses: [`list:${job.list}`] }],
  accountUpdate: ['AccountUpdates', 'onUpdate', updateToWire],
  transfers: ['Transfers', 'onTransfer', withHexNumbers],
  logs: ['Logs', 'onLog', withHexNumbers, { address: '0xc0de000000000000000000000000000000000001' }],
}[job.stream];

const { cursor, includeTimestamp, waitForServer, progress, limit } = job;
const parameters = {
  ...filter,
  cursor,
  includeTimestamp,
  waitForServer,
  fromBlock: job.fromBlock && BigInt(job.fromBlock),
  fromTime: job.fromTime && new Date(job.fromTime),
  onRetry: (error) => console.error('retrying:', error.message),
};
const onError = ({ code, message, data }) => print({ error: { code, message, data } });

if (limit) {
  try {
    for await (const page of client[`read${name}`]({ ...parameters, limit, toBlock: job.toBlock && BigInt(job.toBlock) })) {
      print({ ...page, items: page.items.map(toWire), blockNumber: toHex(page.blockNumber) });
    }
  } catch (error) {
    onError(error);
  }
  console.log('end');
} else {
  const unwatch = client[`watch${name}`]({
    ...parameters,
    progress,
    [callback]: (item) => print(toWire(item)),
    onProgress: ({ blockNumber, blockHash, cursor }) => print({ progress: { blockNumber: toHex(blockNumber), blockHash }, cursor }),
    onError,
  });
  process.on('SIGINT', () => {
    unwatch();
    setInterval(() => {}, 1000); // so that it isn't the exit that ends a request
  });
}
