package main

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

// withAndWithout is one run's figure with summaries, and that without.
type withAndWithout struct{ with, without float64 }

func addedRow(name, unit string, runs ...withAndWithout) {
	var with, without, added []float64
	for _, r := range runs {
		with, without, added = append(with, r.with), append(without, r.without), append(added, 100*(r.with/r.without-1))
	}
	row(name, spread(with, unit), spread(without, unit), spread(added, "%"))
}

// followMainnet reports what summaries add to the CPU that a block takes to fetch, check, derive and store.
func (b *bench) followMainnet() {
	const number = 24628608
	block := must(mainnet.Load(filepath.Join(shareddata.Dir(), "mainnet", fmt.Sprint(number, ".json.gz"))))
	must(block.Trace("prestateTracer", []byte(`{"disableCode":true,"includeEmpty":true}`)))
	table(fmt.Sprintf("CPU for mainnet block %d (median and range of %d runs)", number, b.rounds), "Source", "With summaries", "Without", "Added")
	for _, source := range []string{"replay", chain.SourceOff} {
		var runs []withAndWithout
		for range b.rounds {
			runs = append(runs, b.followTwins(block, source))
		}
		addedRow(source, " ms", runs...)
	}
}

// followTwins has two servers follow one node together, so that the machine's drift is the same for both.
func (b *bench) followTwins(block *mainnet.Block, source string) withAndWithout {
	node := mainnet.NewNode(block)
	upstream := httptest.NewServer(node)
	defer upstream.Close()
	defer node.Close()
	defer stopAll()
	start := func(summaries bool) *server {
		return startServerRole("ws://"+upstream.Listener.Addr().String(), b.newDir(), source, summaries, block.NumberU64())
	}
	with, without, stream := start(true), start(false), "accountUpdate"
	if source == chain.SourceOff {
		stream = "transactionReceipts"
	}
	firstItem := request("ethpush_read", stream, map[string]any{"fromBlock": block.NumberU64(), "limit": 1})
	f := b.series(func(n int) func() []time.Duration {
		twin := block.Twin(fmt.Append(nil, n))
		has := func(s *server) bool { return bytes.Contains(s.post(firstItem), []byte(twin.Hash().Hex())) }
		return func() []time.Duration {
			node.Reorg(twin)
			await("the block", func() bool {
				time.Sleep(cooldown) // asking costs both the same, and should cost little
				return !slices.Contains([]bool{has(with), has(without)}, false)
			})
			return []time.Duration{0}
		}
	}, with.process, without.process)
	return withAndWithout{millis(f.cpu[0]), millis(f.cpu[1])}
}
