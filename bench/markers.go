package main

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// quiet is as many subscriptions as the wallets have, of which only the very
// first ever matches: it takes a receipt from each block, to show its arrival.
func quiet(chain *sampleChain) scenario {
	var firsts []common.Hash
	for _, block := range chain.Blocks {
		firsts = append(firsts, block.Txs[0])
	}
	return scenario{
		name: "Markers", about: "100,000 quiet subscriptions over 5,000 sockets", sockets: recipients,
		filters: func(socket int) (filters []map[string]any) {
			for i := range 20 {
				hashes := []common.Hash{crypto.Keccak256Hash(fmt.Append(nil, socket, i))}
				if socket == 0 && i == 0 {
					hashes = firsts
				}
				filters = append(filters, map[string]any{"transactionHashes": hashes})
			}
			return filters
		},
		due: func(_, socket int) int { return max(0, 1-socket) },
	}
}

// markers measures what progress markers cost subscriptions that match nothing.
func (b *bench) markers() {
	const without, notDue, due = "without markers", "with markers that aren't due", "with a marker for every block"
	forms := map[string]form{without: {"includeRemoved": true, "includeCursor": true}, notDue: withProgress(3600), due: withProgress(0)}
	s := quiet(b.sample())
	names := b.chosen(s.name, without, notDue, due)
	runs := b.inRounds(names, func(name string) figures { return b.runEthpush(s, name, forms[name]) })
	b.tableOfRuns(s.name+": "+s.about, "Subscriptions", names, runs, cpuPerBlock, lastDelivery, residentMemory)
	ratioRow("not due ÷ without (the target for CPU is at most 1.3)", runs[notDue], runs[without], cpuPerBlock, lastDelivery, residentMemory)
}
