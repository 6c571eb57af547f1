// Follows a stream, and prints it in the wire's form again for the oracle to
// check. Anything that the typed values lose or get wrong shows up there.
import { ethpushActions } from 'ethpush';
import { createPublicClient, fallback, http, toHex, webSocket } from 'viem';

const job = JSON.parse(process.argv[2]);
const transports = job.urls.map((url) => (url.startsWith('ws') ? webSocket(url) : http(url)));
const transport = transports.length > 1 ? fallback(transports) : transports[0];
const client = createPublicClient({ transport, pollingInterval: 50 }).extend(ethpushActions);

const print = (value) => console.log(JSON.stringify(value));

function toWire(update) {
  const { type, blockHash, blockNumber, cause, transactionHash, transactionIndex, removed, cursor } = update;
  const wire = { blockHash, blockNumber: Number(blockNumber), cause, removed, cursor };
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

const parameters = {
  fromBlock: job.fromBlock && BigInt(job.fromBlock),
  progress: job.progress,
  onProgress: ({ blockNumber, blockHash, cursor }) => print({ progress: { blockNumber: toHex(blockNumber), blockHash }, cursor }),
  onError: ({ code, message, data }) => print({ error: { code, message, data } }),
};
if (job.stream === 'accountUpdate') {
  client.watchAccountUpdates({ ...parameters, onUpdate: (update) => print(toWire(update)) });
} else if (job.stream === 'transfers') {
  const toHexAgain = (key, value) => {
    const type = { transactionIndex: 'number', logIndex: 'number' }[key] ?? (/^amount$|Number$|Timestamp$|Index$|Id$/.test(key) && 'bigint');
    if (type && typeof value !== type) throw new TypeError(`${key} is no ${type}`);
    return type ? toHex(value) : value;
  };
  client.watchTransfers({ ...parameters, onTransfer: (transfer) => console.log(JSON.stringify(transfer, toHexAgain)) });
} else {
  const onReceipt = ({ raw, removed, cursor, blockNumber }) => print({ ...raw, removed, cursor, blockNumber: toHex(blockNumber) });
  client.watchTransactionReceipts({ ...parameters, ...(job.list && { addresses: [`list:${job.list}`] }), onReceipt });
}
