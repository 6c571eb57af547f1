package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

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
	const lists, bytesPerEntry, patience = 44, 100, time.Minute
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
