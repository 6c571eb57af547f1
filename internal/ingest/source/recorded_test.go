package source_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/ingest/trace"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Erigon recorded one block with two tracers. Its prestateTracer is played
// back, and the stateDiff of trace_replayBlockTransactions is the oracle.
func TestErigonDiffs(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	const recording = "mainnet-17073191"
	var replayed []struct {
		TransactionHash common.Hash
		Trace           []struct {
			Action struct{ From, To *common.Address }
		}
		StateDiff map[common.Address]map[string]any
	}
	if err := json.Unmarshal(nodes.Recorded(t, recording, "replay-statediff"), &replayed); err != nil {
		t.Fatal(err)
	}
	var (
		want = map[string]bool{}
		// The state before and after the block, by address and field or slot.
		first, final = map[string]string{}, map[string]string{}
		txs          []object
		request      = source.Request{Block: &chain.Block{Header: chain.Header{Ref: chain.Ref{Number: 17073191, Hash: common.Hash{1}}}}}
	)
	note := func(tx int, address common.Address, key string, change any) {
		marks, changed := change.(object)
		if !changed {
			return // "="
		}
		before, _ := marks["-"].(string)
		after, _ := marks["+"].(string)
		if both, ok := marks["*"].(object); ok {
			before, after = both["from"].(string), both["to"].(string)
		}
		if _, earlier := final[lower(address)+key]; !earlier {
			first[lower(address)+key] = before
		}
		final[lower(address)+key] = after
		if trimmed(before) != trimmed(after) {
			want[fmt.Sprintln(tx, address, key, trimmed(before), trimmed(after))] = true
		}
	}
	for i, tx := range replayed {
		txs = append(txs, object{"hash": tx.TransactionHash, "from": tx.Trace[0].Action.From, "to": tx.Trace[0].Action.To})
		request.Receipts = append(request.Receipts, chain.Receipt{TxHash: tx.TransactionHash})
		for address, fields := range tx.StateDiff {
			for _, field := range []string{"nonce", "balance", "code"} {
				note(i, address, field, fields[field])
			}
			for slot, change := range fields["storage"].(object) {
				note(i, address, slot, change)
			}
		}
	}
	prestate := nodes.Recorded(t, recording, "prestate")
	var read []struct{ Result map[common.Address]object }
	if err := json.Unmarshal(prestate, &read); err != nil {
		t.Fatal(err)
	}
	for _, tx := range read {
		for address, account := range tx.Result {
			if _, changed := final[lower(address)+"balance"]; !changed {
				first[lower(address)+"balance"] = account["balance"].(string)
				final[lower(address)+"balance"] = account["balance"].(string)
			}
		}
	}

	block := testkit.Must(json.Marshal(object{"number": "0x1048427", "hash": request.Hash, "transactions": txs}))
	proxy := nodes.Playback(t, &nodes.Recording{ChainID: 1, Number: request.Number, Hash: request.Hash.Hex(), Block: block})
	traces := answerTraces(prestate, nodes.Recorded(t, recording, "prestate-diff"))
	proxy.SetFault(func(x *nodes.Exchange) {
		traces(x)
		for _, call := range x.Calls {
			key, isRead := map[string]string{
				"eth_getTransactionCount": "nonce", "eth_getBalance": "balance", "eth_getCode": "code", "eth_getStorageAt": call.Param(1),
			}[call.Method]
			state := first
			if bytes.Contains(call.Params, []byte(request.Hash.Hex())) {
				state = final
			}
			if isRead {
				call.Answer(`"` + cmp.Or(state[call.Param(0)+key], "0x") + `"`)
			}
		}
	})
	node := query.Node{Client: ingesttest.Dial(t, upstream.Config{}, proxy.HTTPURL())}
	compareFlat(t, testkit.Must(trace.New(node, trace.Config{}).Derive(t.Context(), request)), want)
}

// The trace source must get past every chain's own kinds of transaction.
func TestRecordedBlocksAreUnderstood(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	for name := range nodes.Recordings {
		recording := nodes.Load(t, name)
		block := &chain.Block{Header: chain.Header{Ref: chain.Ref{Hash: common.HexToHash(recording.Hash)}}}
		block.Receipts = ingesttest.Receipts(recording.Receipts)
		if err := query.Block(new(query.Outline[query.TxOutline]), block).Take(recording.Block); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
