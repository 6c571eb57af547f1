package main

import (
	"slices"
	"time"
)

// sustained sends a block every 250 ms to wallets that take receipts and account updates, and
// reports each fifth of the run. A block that comes late counts as lag.
func (b *bench) sustained() {
	const interval, parts = 250 * time.Millisecond, 5
	node := startRole("geth")
	server := b.serve(node.url, b.newDir(), "--account-source", "replay")
	wallets := connect(server.url(), recipients, clientsForm, func(socket int) [][]any {
		me := addressOf(socket)
		return [][]any{
			{"transactionReceipts", map[string]any{"addresses": []any{map[string]any{"topic": me}}}},
			{"accountUpdate", map[string]any{"preKeccak256StorageKey": me}},
		}
	})
	defer wallets.close()
	prepare := announced(node, wallets, func(block, socket int) int { return 2 * paidIn(block, socket) })

	table("A block every 250 ms, two streams, 5,000 wallets", "Until", "Median lag", "Greatest lag", "Memory")
	each, began, n := int(b.sustain/interval/parts), time.Now(), 0
	for range parts {
		var (
			lags   []time.Duration
			memory float64
		)
		for range each {
			n++
			deliver, due := prepare(n), began.Add(time.Duration(n)*interval)
			time.Sleep(time.Until(due))
			late := time.Since(due)
			lags, memory = append(lags, late+slices.Max(deliver())), max(memory, server.resident())
		}
		row((time.Duration(n) * interval).String(), ms(median(lags)), ms(slices.Max(lags)), mb(memory))
	}
}
