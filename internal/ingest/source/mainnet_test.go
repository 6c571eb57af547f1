package source_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

func playMainnet(t testing.TB, blocks ...*mainnet.Block) (*nodes.Proxy, *sources) {
	proxy := ingesttest.ServeMainnet(t, blocks...)
	return proxy, newSources(t, proxy.HTTPURL(), nil)
}

func TestMainnetBlocks(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	blocks := testkit.Must(mainnet.LoadAll(shareddata.Path(t, "mainnet")))
	proxy, s := playMainnet(t, blocks...)
	replayAll := func(cache string) (all []*chain.Derived) {
		var trips, most, calls, size int
		for _, block := range blocks {
			request := source.Request{Block: ingesttest.Block(block.Block, block.Receipts), Ancestor: block.Ancestor}
			proxy.TakeTraffic()
			changes, err := s.replay.Derive(t.Context(), request)
			if err != nil {
				t.Fatalf("block %d: %v", block.Number(), err)
			}
			traffic := proxy.TakeTraffic()
			trips, most, calls, size = trips+traffic.RoundTrips, max(most, traffic.RoundTrips), calls+ingesttest.CountCalls(traffic), size+traffic.Bytes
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

	var slots, resolved, offset, nested, hashedAhead int
	var stored, storedWithout int
	for i, changes := range replayAll("full") {
		block := blocks[i]
		receipts := len(record.EncodeBlock(ingesttest.Block(block.Block, block.Receipts)))
		stored += receipts + len(record.EncodeDerived(changes))
		storedWithout += receipts + len(record.EncodeDerived(&chain.Derived{Lacks: chain.EtherTransfers, Changes: changes.Changes}))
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
				if c.Slot.Big().BitLen() > 64 { // a hash that the compiler has worked out
					hashedAhead++
				}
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
	if t.Logf("the records take %d bytes, and %d without transfers", stored, storedWithout); stored > storedWithout*115/100 {
		t.Error("transfers add more than 15% to the journal")
	}
	if got, want := [...]int{len(blocks), slots, resolved, offset, nested, hashedAhead}, [...]int{10, 2726, 2036, 159, 315, 13}; got != want {
		t.Errorf("blocks, changed slots, and those resolved, with an offset, nested and hashed ahead are %v, want %v", got, want)
	}
}

// The recorded replies are a real node's, and so are independent of both our code and go-ethereum's.
func TestReplayAgreesWithARecordedDiff(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	const recording = "mainnet-22244135"
	block := testkit.Must(mainnet.Load(shareddata.Path(t, "mainnet", "22244135.json.gz")))
	proxy, s := playMainnet(t, block)
	prestate, diffs := nodes.Recorded(t, recording, "prestate"), nodes.Recorded(t, recording, "prestate-diff")
	request := source.Request{Block: ingesttest.Block(block.Block, nodes.Load(t, recording).Receipts)}
	withGeths := testkit.Must(s.replay.Derive(t.Context(), request))

	proxy.SetFault(answerTraces(prestate, diffs))
	replayed := testkit.Must(s.replay.Derive(t.Context(), request))
	sameChanges(t, "on the recorded prestate", replayed.Changes, withGeths.Changes)
	checkAgainstDiffs(t, replayed, diffs)
	sameChanges(t, "from the recorded diff", testkit.Must(s.trace.Derive(t.Context(), request)).Changes, traceable(replayed))
}

// answerTraces plays recorded prestateTracer replies back.
func answerTraces(prestate, diffs json.RawMessage) nodes.Fault {
	return func(x *nodes.Exchange) {
		for _, call := range x.Find("debug_traceBlockByHash") {
			if bytes.Contains(call.Params, []byte("diffMode")) {
				call.Result = diffs
			} else if bytes.Contains(call.Params, []byte(query.PrestateTracer)) {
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
