package main

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// filters measures a block with and without idle HTTP filters, and then polls them.
func (b *bench) filters() {
	const installed, pollers = 100_000, 8
	table("HTTP filters", "Idle filters", "CPU for the median block", "Mean", "Memory")
	var (
		server *server
		ids    []string
	)
	for _, count := range []int{0, installed} {
		stopAll()
		node := startRole("geth", b.sample().file)
		server = b.serve(node.url, b.newDir(), "--account-source", "off")
		ids = install(server, count)
		one := connect(server.url(), 1, nodesForm, func(int) [][]any { return [][]any{{"transactionReceipts"}} })
		f := b.series(announced(node, one, firehose().due), server.process)
		one.close()
		row(fmt.Sprint(count), ms(f.typical), ms(f.cpu[0]), mb(f.memory))
	}

	// The last filters are not among those that the blocks pay.
	ids = ids[installed-10_000:]
	rate := func() float64 {
		var (
			next atomic.Int64
			all  sync.WaitGroup
		)
		began := time.Now()
		for range pollers {
			all.Go(func() {
				for i := next.Add(1) - 1; i < int64(len(ids)); i = next.Add(1) - 1 {
					if reply := server.post(request("eth_getFilterChanges", ids[i])); !bytes.Contains(reply, []byte(`"result":[]`)) {
						panic(string(reply))
					}
				}
			})
		}
		all.Wait()
		return float64(len(ids)) / time.Since(began).Seconds()
	}
	behind, level := rate(), rate()
	fmt.Printf("\nOver %d connections: %.0f polls a second that find no new block, and %.0f that each search %d blocks.\n",
		pollers, level, behind, warmUp+b.blocks)
}

// install makes count filters, each for one address.
func install(s *server, count int) []string {
	const size = 1000
	ids := make([]string, count)
	var all sync.WaitGroup
	for first := 0; first < count; first += size {
		all.Go(func() {
			requests := make([][]byte, size)
			for i := range requests {
				entry := map[string]any{"topic": addressOf(first + i)}
				requests[i] = request("eth_newTransactionReceiptFilter", map[string]any{"addresses": []any{entry}})
			}
			copy(ids[first:], results(s.post(batch(requests)), size))
		})
		if first/size%16 == 15 {
			all.Wait()
		}
	}
	all.Wait()
	return ids
}
