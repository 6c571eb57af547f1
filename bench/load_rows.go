package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/gobwas/ws"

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
		name: "100,000 subscriptions to transfers with four topics", probes: []probe{logProbe},
		start: unmatchedLogs(100, map[string]any{"topics": []any{transferTopic, nil, nil, nil}}),
	},
	{
		name: "800 firehoses that read 5 MB/s each, and a block of 146,000 empty logs", start: slowFirehoses,
		probes: []probe{liveReceipts.probe("a receipt in that block", logsBlock(146_000), 1), receiptProbe},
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
	{name: "4.4 million list entries, each list subscribed twice", probes: []probe{receiptProbe}, start: longLists},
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
		name: "One socket with 128 finality depths, on both streams", accounts: true, start: everyDepth,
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

func word(address common.Address) common.Hash { return common.BytesToHash(address[:]) }

// each returns the check that the sockets get so many items of each block from now on.
func (y *tally) each(items int) func() string {
	due := from(y.t.head()+1, items)
	return func() string { return y.verify(due) }
}

func namedWallets(t *trial) func() string { return t.subscribers(load.MaxNamed, 1, balance).each(1) }

// zeroWord asks for a word that every one of the token's slots is hashed from.
func zeroWord(t *trial) func() string {
	return t.subscribers(10, 1000, func(n int) []any {
		values := []common.Hash{{}}
		for i := range 8 {
			values = append(values, crypto.Keccak256Hash(fmt.Append(nil, n, i)))
		}
		return clientsForm.of("accountUpdate", map[string]any{"preKeccak256StorageKey": values}, []any{addressOf(-1)})
	}).each(0)
}

func unmatchedLogs(sockets int, filter map[string]any) func(*trial) func() string {
	return func(t *trial) func() string {
		return t.subscribers(sockets, 1000, func(int) []any { return []any{"logs", filter} }).each(0)
	}
}

var everyReceipt = clientsForm.of("transactionReceipts", map[string]any{})

// receiptsFrom is a firehose's due, from a block of so many empty logs on.
func receiptsFrom(first, logs int) func(block int) int {
	return func(block int) int {
		if block == first {
			return receiptsPerBlock + len(load.EmptyLogs(logs))
		}
		return from(first, receiptsPerBlock)(block)
	}
}

// slowFirehoses checks one socket, which falls behind with the others and is read at the end.
func slowFirehoses(t *trial) func() string {
	sample, due := t.dial(stranger(0), everyReceipt), receiptsFrom(t.head()+1, 146_000)
	for socket := 1; socket < 800; socket++ {
		t.discard(t.dial(stranger(socket), everyReceipt), 5e6)
	}
	return func() string {
		y := &tally{t: t}
		y.read(sample)
		return y.verify(due)
	}
}

// unreadSockets checks every hundredth socket, once the others have gone.
func unreadSockets(t *trial) func() string {
	sockets := make([]*client, 1000)
	for i := range sockets {
		sockets[i] = t.dial(stranger(0))
		check(sockets[i].Conn.(*net.TCPConn).SetReadBuffer(128 << 10)) // or the kernel runs short, for the bystander too
	}
	t.sleep(time.Second) // for the client's rate
	for _, c := range sockets {
		c.send(request("eth_subscribe", with(everyReceipt, "fromBlock", 1)...))
	}
	return func() string {
		y := &tally{t: t}
		for i, c := range sockets {
			if i%100 == 0 {
				y.read(c)
			} else {
				check(c.Close())
			}
		}
		return y.verify(receiptsFrom(1, load.LogsPerTransaction))
	}
}

var logsOfFirstBlock = request("eth_getLogs", map[string]any{"fromBlock": "0x1", "toBlock": "0x1"})

func behindRelay(first blockKind, delay time.Duration) func(*trial) {
	return func(t *trial) {
		t.mine(first)
		t.upstream = startRole("relay", t.node.url, delay.String()).url
	}
}

// getLogs makes the calls all at once. Each must get its whole reply, or be told of a limit.
func getLogs(calls int) func(*trial) func() string {
	return func(t *trial) func() string {
		size := int64(len(readAll(web.Post(t.upstream, "application/json", bytes.NewReader(logsOfFirstBlock)))))
		var whole, refused atomic.Int64
		for range calls {
			t.spawn(func() {
				response := must(t.post(stranger(0), logsOfFirstBlock))
				defer response.Body.Close()
				start := must(io.ReadAll(io.LimitReader(response.Body, 200)))
				switch rest := must(io.Copy(io.Discard, response.Body)); {
				case isRefusal(start):
					refused.Add(1)
				case int64(len(start))+rest >= size:
					whole.Add(1)
				default:
					panic(fmt.Sprintf("the load got %d bytes of %d: %s", int64(len(start))+rest, size, start))
				}
			})
		}
		return func() string {
			t.await(func() bool { return whole.Load()+refused.Load() == int64(calls) })
			return fmt.Sprintf("%d replies of %.1f MB, and %d refusals", whole.Load(), float64(size)/1e6, refused.Load())
		}
	}
}

const listLength = 100_000

// longList returns a request for a list that is due one receipt of each block.
func longList() []byte {
	list := fmt.Appendf(nil, `[{"topic":"%s"}`, addressOf(0))
	for range listLength - 1 {
		var address common.Address
		must(rand.Read(address[:]))
		list = fmt.Appendf(list, `,"%#x"`, address[:])
	}
	return request("eth_subscribe", clientsForm.of("transactionReceipts", map[string]any{"addresses": json.RawMessage(append(list, ']'))})...)
}

func (c *client) subscribeTo(list []byte) (id string) {
	return results(batch([][]byte{c.call(list)}), 1)[0]
}

// longLists also holds the server to a budget for each entry, and to giving nine tenths of that back.
func longLists(t *trial) func() string {
	const lists, bytesPerEntry, patience = 44, 100, 30 * time.Second
	const budget = lists * listLength * bytesPerEntry / 1e6
	before, c, first := t.server.resident(), t.dial(stranger(0)), t.head()+1
	for range lists {
		list := longList()
		c.subscribeTo(list)
		c.subscribeTo(list)
	}
	y := &tally{t: t}
	y.read(c)
	return func() string {
		got, taken := y.verify(from(first, 2*lists)), t.server.resident()-before
		if taken > budget {
			t.fault("over %d bytes an entry", bytesPerEntry)
		}
		check(c.Close())
		t.enter("waiting for the memory to be given back")
		left, kept := time.Now(), taken
		for ; kept > budget/10 && time.Since(left) < patience; kept = t.server.resident() - before {
			t.mine(plainBlock)
			t.sleep(time.Second)
		}
		if kept > budget/10 {
			t.fault("the memory is not given back")
		}
		return fmt.Sprintf("%s; %.0f bytes an entry; %s of %s given back %.0f s after it left",
			got, taken*1e6/(lists*listLength), mb(taken-kept), mb(taken), time.Since(left).Seconds())
	}
}

func repetitiveFilters(t *trial) func() string {
	const filters = 100
	entries := slices.Repeat([]common.Address{tokenAddress}, listLength)
	install := request("eth_newTransactionReceiptFilter", map[string]any{"addresses": entries})
	var ids []string
	for range filters {
		if reply := readAll(t.post(stranger(0), install)); !isRefusal(reply) {
			ids = append(ids, results(batch([][]byte{reply}), 1)...)
		}
	}
	return func() string {
		t.mine(plainBlock)
		t.settle()
		for _, id := range ids {
			if reply := readAll(t.post(stranger(0), request("eth_getFilterChanges", id))); bytes.Count(reply, receiptKey) != receiptsPerBlock {
				panic(fmt.Sprintf("the load got %.200s", reply))
			}
		}
		return fmt.Sprintf("all the items of %d filters, and %d refusals", len(ids), filters-len(ids))
	}
}

func oneNetwork(t *trial) func() string {
	const sockets, oneClient = 2000, 1000
	y := &tally{t: t}
	for i := range sockets {
		c, err := t.open(fmt.Sprintf("2001:db8:0:1:%x::1", i))
		if errors.Is(err, ws.StatusError(http.StatusTooManyRequests)) {
			continue
		}
		check(err)
		c.subscribe(paid(0))
		y.read(c)
		t.sleep(time.Millisecond) // for the client's rate
	}
	if len(y.sockets) > oneClient && !t.exempt {
		t.fault("it has more connections than one client may")
	}
	return y.each(1)
}

// churn keeps four sockets busy. Their subscriptions don't last long enough to be due anything.
func churn(t *trial) func() string {
	var rounds atomic.Int64
	for range 4 {
		c, list := t.dial(stranger(0)), longList()
		t.spawn(func() {
			for {
				if reply := c.call(request("eth_unsubscribe", c.subscribeTo(list))); !bytes.Contains(reply, []byte(`"result":true`)) {
					panic(fmt.Sprintf("the load got %.200s", reply))
				}
				rounds.Add(1)
			}
		})
	}
	return func() string {
		t.await(func() bool { return rounds.Load() > 0 })
		return fmt.Sprintf("%d subscriptions", rounds.Load())
	}
}

const depths = 128

func everyDepth(t *trial) func() string {
	var all [][]any
	for depth := 1; depth <= depths; depth++ {
		all = append(all, with(paid(0), "finality", depth), with(balance(0), "finality", depth))
	}
	y, start := &tally{t: t}, t.head()
	y.read(t.dial(stranger(0), all...))
	return func() string {
		return y.verify(func(block int) (items int) {
			for depth := 1; depth <= depths; depth++ {
				if start < block+depth && block+depth <= t.head() {
					items += 2
				}
			}
			return items
		})
	}
}

func catchUps(t *trial) func() string {
	y, sockets := &tally{t: t}, make([]*client, 400)
	for i := range sockets {
		sockets[i] = t.dial(stranger(i))
		y.read(sockets[i])
	}
	for i, c := range sockets {
		c.send(request("eth_subscribe", with(balance(i%load.MaxNamed), "fromBlock", 1)...))
	}
	return func() string { return y.verify(from(1, 1)) }
}

// dueMarkers has an interval that is shorter than the time between blocks.
func dueMarkers(t *trial) func() string {
	const sockets, each = 5000, 20
	y := t.subscribers(sockets, each, func(n int) []any {
		return withProgress(1).of("transactionReceipts", map[string]any{"transactionHashes": []any{word(addressOf(n))}})
	})
	marked := func(got *counts) bool { return got.markers[t.hashes[t.head()]] == each }
	y.await(marked)
	return func() string {
		y.await(marked)
		y.verify(from(0, 0))
		return "every marker of the last block"
	}
}
