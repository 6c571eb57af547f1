package nodes

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

// Recordings maps the name of each recorded block that has all its receipts to its chain's ID.
var Recordings = map[string]uint64{
	"arbitrum-150000000":         42161,
	"arbitrum-sepolia-185232421": 421614,
	"cronos-11446765":            25,
	"hyperliquid-50000":          999,
	"mainnet-1000000":            1,
	"mainnet-18000000":           1,
	"mainnet-18500000":           1,
	"mainnet-22244135":           1,
	"optimism-154497277":         10,
	"polygon-50000000":           137,
	"tempo-mainnet-17708868":     4217,
}

// Recording is one block as a node gave it.
type Recording struct {
	ChainID uint64
	Number  uint64
	Hash    string
	// Block has whole transactions.
	Block    json.RawMessage
	Receipts []json.RawMessage
}

// Recorded returns the result in a file of recorded replies, whatever it is
// wrapped in, or skips the test.
func Recorded(t testing.TB, name, file string) json.RawMessage {
	t.Helper()
	raw := shareddata.Read(t, "node-replies", name, file+".json.gz")
	var transcript []struct{ Response json.RawMessage }
	if json.Unmarshal(raw, &transcript) == nil && len(transcript) > 0 && transcript[0].Response != nil {
		raw = transcript[0].Response
	}
	var envelope struct{ Result json.RawMessage }
	if json.Unmarshal(raw, &envelope) == nil && envelope.Result != nil {
		return envelope.Result
	}
	return raw
}

// Load reads one of Recordings, or skips the test.
func Load(t testing.TB, name string) *Recording {
	t.Helper()
	var receipts []json.RawMessage
	decode(t, Recorded(t, name, "receipts"), &receipts)
	return NewRecording(t, Recordings[name], Recorded(t, name, "block"), receipts)
}

// NewRecording puts a recording together from its parts.
func NewRecording(t testing.TB, chainID uint64, block json.RawMessage, receipts []json.RawMessage) *Recording {
	t.Helper()
	var head struct {
		Number hexutil.Uint64
		Hash   string
	}
	decode(t, block, &head)
	return &Recording{ChainID: chainID, Number: uint64(head.Number), Hash: head.Hash, Block: block, Receipts: receipts}
}

// Playback starts a node whose only block is r. It has no subscriptions.
func Playback(t testing.TB, r *Recording) *Proxy {
	t.Helper()
	number := hexutil.EncodeUint64(r.Number)
	answers := map[string]json.RawMessage{ // by method and first parameter
		"eth_chainId ":     mustMarshal(hexutil.Uint64(r.ChainID)),
		"eth_blockNumber ": mustMarshal(number),
	}
	list := []byte("[")
	for i, raw := range r.Receipts {
		var receipt struct{ TransactionHash string }
		decode(t, raw, &receipt)
		answers["eth_getTransactionReceipt "+receipt.TransactionHash] = raw
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, raw...) // as recorded, with its white space
	}
	for _, name := range []string{"latest", number, r.Hash} {
		answers["eth_getBlockReceipts "+name] = fmt.Appendf(nil, "%s]", list)
		answers["eth_getBlockByNumber "+name], answers["eth_getBlockByHash "+name] = r.Block, r.Block
	}
	short := withHashes(t, r.Block)

	p := NewProxy(t, "")
	p.backend = func(_ context.Context, calls []*Call) error {
		for _, c := range calls {
			var params []any
			_ = json.Unmarshal(c.Params, &params) // there may be none
			result, known := answers[c.Method+" "+c.Param(0)]
			switch {
			case known && len(params) == 2 && params[1] == false:
				c.Result = short
			case known:
				c.Result = result
			case c.Method == "eth_getTransactionReceipt" || answers[c.Method+" latest"] != nil:
				c.Answer("null")
			default:
				c.Fail(-32601, "the method "+c.Method+" was not recorded")
			}
		}
		return nil
	}
	return p
}

// withHashes returns a block with its transactions as hashes.
func withHashes(t testing.TB, block json.RawMessage) json.RawMessage {
	var fields map[string]any
	decode(t, block, &fields)
	txs, _ := fields["transactions"].([]any)
	for i, tx := range txs {
		if whole, ok := tx.(map[string]any); ok {
			txs[i] = whole["hash"]
		}
	}
	return mustMarshal(fields)
}

func decode(t testing.TB, raw []byte, into any) {
	t.Helper()
	if err := json.Unmarshal(raw, into); err != nil {
		t.Fatal(err)
	}
}
