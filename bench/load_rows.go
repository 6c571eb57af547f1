package main

import (
	"time"

	"github.com/ethpush/ethpush/internal/testkit/load"
)

var (
	receiptProbe = liveReceipts.probe("a receipt", plainBlock, 15)
	logProbe     = liveLogs.probe("a log", plainBlock, 15)
)

// Each socket of a load is a client of its own, unless the row says that it is one client.
var loadRows = []loadRow{
	{
		name: "176 wallets, named by nested inputs in 2,600 slots of other contracts", accounts: true, start: namedWallets,
		probes: []probe{liveUpdates.probe("an update in that block", nestedBlock, 3)},
	},
	{
		name: "10,000 subscriptions to the zero word, in an unused account", accounts: true, start: zeroWord,
		probes: []probe{subscribing, liveUpdates.probe("an update", plainBlock, 15)},
	},
	{
		name: "20,000 subscriptions to logs that end at block 0", probes: []probe{logProbe},
		start: unmatchedLogs(20, map[string]any{"toBlock": "0x0"}),
	},
	{
		name: "100,000 subscriptions to `Transfer` logs with four topics", probes: []probe{logProbe},
		start: unmatchedLogs(100, map[string]any{"topics": []any{transferTopic, nil, nil, nil}}),
	},
	{
		name: "800 firehoses that read 5 MB/s each, and a block of 146,000 empty logs", start: slowFirehoses,
		probes: []probe{liveReceipts.probe("a receipt in that block", logsBlock(fullBlockLogs), 1), receiptProbe},
	},
	{
		name: "One client's 1,000 unread sockets, from a transaction with 41,000 logs", start: unreadSockets,
		prepare: func(t *trial) { t.mine(logsBlock(load.LogsPerTransaction)) },
		probes:  []probe{receiptProbe, resume("a resume", paid(bystanderIndex), 2)},
	},
	{
		name: "One client's 64 calls with replies of 30 MB", probes: []probe{gasPrice},
		prepare: behindRelay(logsBlock(90_000), 0), start: getLogs(64),
	},
	{name: "4.4 million entries, each filter subscribed twice", probes: []probe{receiptProbe}, start: longLists},
	{
		name: "One client's 100 HTTP filters, each with one value 100,000 times", start: repetitiveFilters,
		probes: []probe{repeated("a new filter", newFilter), filterAfterRestart},
	},
	{
		name: "One client's 128 slow calls", probes: []probe{gasPrice},
		prepare: behindRelay(plainBlock, 3*time.Second), start: getLogs(128),
	},
	{name: "2,000 sockets from the addresses of one IPv6 /64", probes: []probe{receiptProbe}, start: oneNetwork},
	{name: "One client that subscribes and unsubscribes 100,000 addresses", probes: []probe{receiptProbe}, start: churn},
	{
		name: "One socket with 128 finality depths, on two streams", accounts: true, start: everyDepth,
		prepare: func(t *trial) {
			for range depths {
				t.mine(plainBlock)
			}
		},
		probes: []probe{liveReceipts.atDepth(3).probe("a receipt at depth 3", plainBlock, 8), liveUpdates.atDepth(3).probe("an update at depth 3", plainBlock, 8)},
	},
	{
		name: "400 catch-ups over the block of nested inputs", accounts: true, start: catchUps,
		prepare: func(t *trial) { t.mine(nestedBlock) },
		probes:  []probe{resume("a resume", balance(bystanderIndex), 2)},
	},
	{
		name: "100,000 quiet subscriptions whose markers are due at every block", start: dueMarkers,
		probes: []probe{live{subscription: paid(bystanderIndex), pause: time.Second}.probe("a receipt", plainBlock, 6)},
	},
}
