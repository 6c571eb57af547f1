package statediff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

var loadedMainnet struct {
	sync.Once
	blocks []*mainnet.Block
}

func mainnetBlocks(t testing.TB) []*mainnet.Block {
	dir := shareddata.Path(t, "mainnet")
	loadedMainnet.Do(func() { loadedMainnet.blocks = must(mainnet.LoadAll(dir)) })
	return loadedMainnet.blocks
}

func playMainnet(t testing.TB, blocks ...*mainnet.Block) (*nodes.Proxy, *Differ) {
	server := httptest.NewServer(mainnet.NewNode(blocks...))
	t.Cleanup(server.Close)
	proxy := nodes.NewProxy(t, server.URL)
	return proxy, newDiffer(t, proxy.HTTPURL(), nil)
}

func mainnetJob(block *mainnet.Block) Job {
	job := Job{Block: &chain.Block{Header: chain.Header{Ref: chain.Ref{Number: block.NumberU64(), Hash: block.Hash()}, Parent: block.ParentHash()}}}
	for _, raw := range block.Receipts {
		job.Receipts = append(job.Receipts, must(chain.ParseReceipt(raw)))
	}
	return job
}

func callsOf(traffic nodes.Traffic) (calls int) {
	for _, count := range traffic.Calls {
		calls += count
	}
	return calls
}

func TestMainnetBlocks(t *testing.T) {
	t.Parallel()
	blocks := mainnetBlocks(t)
	proxy, differ := playMainnet(t, blocks...)
	replayAll := func(cache string) (all []*chain.Derived) {
		var trips, most, calls, size int
		for _, block := range blocks {
			job := mainnetJob(block)
			job.Ancestor = block.Ancestor
			proxy.TakeTraffic()
			changes, err := differ.Replay(t.Context(), job)
			if err != nil {
				t.Fatalf("block %d: %v", block.Number(), err)
			}
			traffic := proxy.TakeTraffic()
			trips, most, calls, size = trips+traffic.RoundTrips, max(most, traffic.RoundTrips), calls+callsOf(traffic), size+traffic.Bytes
			all = append(all, changes)
		}
		t.Logf("code cache %s: %d round trips, at most %d for a block; %d calls; %.1f MB", cache, trips, most, calls, float64(size)/1e6)
		// Of the six round trips that a block may take, two are the follower's.
		if most > 4 {
			t.Errorf("code cache %s: a block took %d round trips, want at most 4", cache, most)
		}
		return all
	}
	replayAll("empty at first")

	var slots, resolved, offset, nested int
	for i, changes := range replayAll("full") {
		block := blocks[i]
		// The recorded state is partial, so its root is no header's. geth's run of it is the oracle.
		db := block.Before()
		apply(t, db, changes)
		if rules := (params.Rules{IsEIP158: true}); db.IntermediateRoot(rules) != block.After().IntermediateRoot(rules) {
			t.Errorf("block %d: the changes do not give the state that geth's run does", block.Number())
		}
		for _, c := range changes.Changes {
			if c.Field != chain.Storage || c.Phase != chain.Transaction {
				continue
			}
			slots++
			if len(c.Preimages) == 0 {
				continue
			}
			resolved++
			if c.Offset != 0 {
				offset++
			}
			if len(c.Preimages) > 1 {
				nested++
			}
			hash := crypto.Keccak256Hash(c.Preimages[len(c.Preimages)-1]).Big()
			if common.BigToHash(hash.Add(hash, new(big.Int).SetUint64(c.Offset))) != c.Slot {
				t.Errorf("block %d: the preimage is not the slot's: %s", block.Number(), describe(c))
			}
		}
	}
	if got, want := [...]int{len(blocks), slots, resolved, offset, nested}, [...]int{10, 2726, 2036, 159, 315}; got != want {
		t.Errorf("blocks, changed slots, and those resolved, with an offset and nested are %v, want %v", got, want)
	}
}

// The recorded replies are a real node's, and so are independent of both our code and go-ethereum's.
func TestReplayAgreesWithARecordedDiff(t *testing.T) {
	t.Parallel()
	const recording = "mainnet-22244135"
	block := must(mainnet.Load(shareddata.Path(t, "mainnet", "22244135.json.gz")))
	proxy, differ := playMainnet(t, block)
	prestate, diffs := nodes.Recorded(t, recording, "prestate"), nodes.Recorded(t, recording, "prestate-diff")
	job := mainnetJob(block)
	for i, raw := range nodes.Load(t, recording).Receipts {
		job.Receipts[i] = must(chain.ParseReceipt(raw))
	}
	withGeths := must(differ.Replay(t.Context(), job))

	proxy.SetFault(answerTraces(prestate, diffs))
	replayed := must(differ.Replay(t.Context(), job))
	sameChanges(t, "on the recorded prestate", replayed.Changes, withGeths.Changes)
	checkAgainstDiffs(t, replayed, diffs)
	sameChanges(t, "from the recorded diff", must(differ.Trace(t.Context(), job)).Changes, traceable(replayed))
}

// answerTraces plays recorded prestateTracer replies back.
func answerTraces(prestate, diffs json.RawMessage) nodes.Fault {
	return func(x *nodes.Exchange) {
		for _, call := range x.Find("debug_traceBlockByHash") {
			if bytes.Contains(call.Params, []byte("diffMode")) {
				call.Result = diffs
			} else if bytes.Contains(call.Params, []byte(prestateTracer)) {
				call.Result = prestate
			}
		}
	}
}

// checkAgainstDiffs reads the diffs in a way of its own, and compares them with each transaction's changes.
func checkAgainstDiffs(t *testing.T, changes *chain.Derived, raw json.RawMessage) {
	t.Helper()
	var traces []struct {
		Result struct {
			Pre, Post map[common.Address]map[string]any
		}
	}
	if err := json.Unmarshal(raw, &traces); err != nil {
		t.Fatal(err)
	}
	want := map[string]bool{}
	for i, trace := range traces {
		for address, post := range trace.Result.Post {
			before, after := flatten(trace.Result.Pre[address]), flatten(post)
			for key := range before {
				if _, listed := after[key]; !listed && len(key) > len("balance") {
					after[key] = ""
				}
			}
			for key, value := range after {
				if before[key] != value {
					want[fmt.Sprintln(i, address, key, before[key], value)] = true
				}
			}
		}
	}
	compareFlat(t, changes, want)
}

func flatten(account map[string]any) map[string]string {
	flat := map[string]string{}
	for key, value := range account {
		switch value := value.(type) {
		case float64:
			flat[key] = trimmed(fmt.Sprintf("%x", uint64(value)))
		case string:
			flat[key] = trimmed(value)
		case map[string]any:
			for slot, value := range value {
				flat[slot] = trimmed(value.(string))
			}
		}
	}
	return flat
}

func trimmed(hex string) string { return string(bytes.TrimLeft([]byte(hex), "0x")) }

// compareFlat checks the transactions' changes against lines of index, address, field or slot, old and new value.
func compareFlat(t *testing.T, changes *chain.Derived, want map[string]bool) {
	t.Helper()
	if len(want) == 0 {
		t.Fatal("the recording has no changes")
	}
	for _, c := range changes.Changes {
		if c.Phase != chain.Transaction {
			continue
		}
		key := []string{"", "nonce", "balance", "code", c.Slot.Hex()}[c.Field]
		line := fmt.Sprintln(c.TxIndex, c.Address, key, trimmed(common.Bytes2Hex(c.Previous)), trimmed(common.Bytes2Hex(c.Value)))
		if !want[line] {
			t.Errorf("not in the recording: %.300s", line)
		}
		delete(want, line)
	}
	for line := range want {
		t.Errorf("only in the recording: %.300s", line)
	}
}

// BenchmarkReplayWithoutATracer counts what the mainnet blocks cost on plain state reads.
func BenchmarkReplayWithoutATracer(b *testing.B) {
	blocks := mainnetBlocks(b)
	proxy, differ := playMainnet(b, blocks...)
	proxy.TakeTraffic()
	for b.Loop() {
		for _, block := range blocks {
			job := mainnetJob(block)
			job.Frugal = true
			must(differ.Replay(b.Context(), job))
		}
	}
	traffic, replayed := proxy.TakeTraffic(), float64(b.N*len(blocks))
	b.ReportMetric(float64(traffic.RoundTrips)/replayed, "round-trips/block")
	b.ReportMetric(float64(callsOf(traffic))/replayed, "calls/block")
	b.ReportMetric(float64(traffic.Bytes)/1e6/replayed, "MB/block")
}

// BenchmarkReplay runs the mainnet blocks with and without recording, on the
// same state in memory. The runs alternate, so that a busy machine slows both alike.
func BenchmarkReplay(b *testing.B) {
	blocks := mainnetBlocks(b)
	_, differ := playMainnet(b, blocks...)
	rules := &plan{config: params.MainnetChainConfig}
	var replays []*replay
	for _, block := range blocks {
		r := must(differ.prepare(b.Context(), mainnetJob(block)))
		must(r.runOnKnownState(b.Context(), rules))
		replays = append(replays, r)
	}
	runs := [2]func(*execution){
		func(x *execution) { runBare(b, x) },
		func(x *execution) {
			if x.run(b.Context()); x.err != nil || len(x.state.finish(true).Changes) == 0 {
				b.Fatalf("no changes: %v", x.err)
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
	db := must(state.NewWithReader(common.Hash{}, noTrie{}, x.reader))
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
		db.SetTxContext(x.job.Receipts[i].TxHash, i, uint32(i+1))
		must(core.ApplyMessage(evm, msg, gas))
		db.Finalise(evm.GetRules())
	}
	x.reader.prestate = nil
	_, _, err := core.PostExecution(b.Context(), config, header.Number, header.Time, nil, x.body.Withdrawals, evm, x.lastIndex())
	if err != nil || gas.Used() != header.GasUsed {
		b.Fatalf("the bare run used %d gas, want %d: %v", gas.Used(), header.GasUsed, err)
	}
}
