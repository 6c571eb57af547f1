package replay

import (
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
	"github.com/ethpush/ethpush/internal/upstream"
)

// playMainnet returns the recorded mainnet blocks, and a source on a node that plays them back.
func playMainnet(b *testing.B, tracer bool) (requests []source.Request, proxy *nodes.Proxy, s *Source) {
	blocks := testkit.Must(mainnet.LoadAll(shareddata.Path(b, "mainnet")))
	for _, block := range blocks {
		requests = append(requests, source.Request{Block: ingesttest.Block(block.Block, block.Receipts)})
	}
	proxy = ingesttest.ServeMainnet(b, blocks...)
	node := query.Node{Client: ingesttest.Dial(b, upstream.Config{}, proxy.HTTPURL())}
	return requests, proxy, New(node, Config{Rules: PublicRules(1, params.MainnetGenesisHash), Tracer: tracer})
}

// BenchmarkReplayWithoutATracer counts what the mainnet blocks cost on plain state reads.
func BenchmarkReplayWithoutATracer(b *testing.B) {
	blocks, proxy, s := playMainnet(b, false)
	proxy.TakeTraffic()
	for b.Loop() {
		for _, block := range blocks {
			testkit.Must(s.Derive(b.Context(), block))
		}
	}
	traffic, replayed := proxy.TakeTraffic(), float64(b.N*len(blocks))
	b.ReportMetric(float64(traffic.RoundTrips)/replayed, "round-trips/block")
	b.ReportMetric(float64(ingesttest.CountCalls(traffic))/replayed, "calls/block")
	b.ReportMetric(float64(traffic.Bytes)/1e6/replayed, "MB/block")
}

// BenchmarkReplay runs the mainnet blocks with and without recording, on the
// same state in memory. The runs alternate, so that a busy machine slows both alike.
func BenchmarkReplay(b *testing.B) {
	blocks, _, s := playMainnet(b, true)
	rules := &plan{config: params.MainnetChainConfig}
	var replays []*replay
	for _, block := range blocks {
		r := testkit.Must(s.prepare(b.Context(), block))
		testkit.Must(r.runOnKnownState(b.Context(), rules))
		replays = append(replays, r)
	}
	runs := [2]func(*execution){
		func(x *execution) { runBare(b, x) },
		func(x *execution) {
			if x.run(b.Context()); x.err != nil || len(source.Balanced(x.transfers, x.state.Finish(0).Changes)) == 0 {
				b.Fatalf("no transfers: %v", x.err)
			}
		},
	}
	fastest := make([][2]time.Duration, len(replays))
	for round := 0; b.Loop(); round++ {
		for i, r := range replays {
			for turn := range runs {
				which := (round + turn) % 2
				runtime.GC()
				start := time.Now()
				runs[which](r.newExecution(rules, false))
				if took := time.Since(start); round == 0 || took < fastest[i][which] {
					fastest[i][which] = took
				}
			}
		}
	}
	var bare, recording float64
	for _, times := range fastest {
		bare, recording = bare+times[0].Seconds(), recording+times[1].Seconds()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*bare/float64(len(replays)), "bare-ms/block")
	b.ReportMetric(1000*recording/float64(len(replays)), "recording-ms/block")
	b.ReportMetric(recording/bare, "times-bare")
}

// runBare runs a block's steps on a plain StateDB: it records nothing and checks no receipt.
func runBare(b *testing.B, x *execution) {
	db := testkit.Must(state.NewWithReader(common.Hash{}, noTrie{}, x.reader))
	header, config := x.header, x.plan.config
	evm := vm.NewEVM(x.blockContext(), db, config, vm.Config{})
	evm.SetJumpDestCache(x.jumps)
	defer evm.Release()
	if header.ParentBeaconRoot != nil {
		core.ProcessBeaconBlockRoot(*header.ParentBeaconRoot, evm, nil)
	}
	if evm.GetRules().IsPrague {
		core.ProcessParentBlockHash(header.ParentHash, evm, nil)
	}
	gas := core.NewGasPool(math.MaxInt64)
	for i, msg := range x.messages {
		x.reader.prestate = x.prestates[i]
		db.SetTxContext(x.request.Receipts[i].TxHash, i, uint32(i+1))
		testkit.Must(core.ApplyMessage(evm, msg, gas))
		db.Finalise(evm.GetRules())
	}
	x.reader.prestate = nil
	_, _, err := core.PostExecution(b.Context(), config, header.Number, header.Time, nil, x.body.Withdrawals, evm, x.lastIndex())
	if err != nil || gas.Used() != header.GasUsed {
		b.Fatalf("the bare run used %d gas, want %d: %v", gas.Used(), header.GasUsed, err)
	}
}
