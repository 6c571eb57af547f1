// viem as it comes, watching all logs by polling a filter of the node's.
import { createPublicClient, http } from 'viem';

const transport = http(`http://${process.argv[2]}`, {
  onFetchRequest: async (request) => console.log((await request.clone().json()).method),
});
createPublicClient({ transport, pollingInterval: 100 }).watchEvent({
  onLogs: (logs) => logs.forEach((log) => console.log('a log in', log.blockHash)),
  onError: (error) => console.log(error.details),
});
