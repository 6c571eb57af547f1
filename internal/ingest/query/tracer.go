package query

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// TraceOptions is the options of a debug_trace call.
type TraceOptions struct {
	Tracer string          `json:"tracer,omitempty"`
	Config map[string]bool `json:"tracerConfig,omitempty"`
	// Timeout is for each transaction. geth's own 5 s is too little for a heavy one on a busy node.
	Timeout string `json:"timeout"`
	// StateOverrides is for debug_traceCall alone.
	StateOverrides any `json:"stateOverrides,omitempty"`
}

// Tracer returns the options that run a tracer with those switches on.
func Tracer(name string, options ...string) TraceOptions {
	t := TraceOptions{Tracer: name, Config: map[string]bool{}, Timeout: "30s"}
	for _, option := range options {
		t.Config[option] = true
	}
	return t
}

// Traces asks for a trace of block, and leaves one result for each of its transactions in dst.
func Traces[T any](dst *[]T, block *chain.Block, how TraceOptions, parse func(*jx.Decoder) (T, error)) *Call {
	return &Call{Method: "debug_traceBlockByHash", Params: []any{block.Hash, how}, Take: func(raw json.RawMessage) error {
		results, err := parseTraces(raw, block.Receipts, parse)
		if err != nil {
			return fmt.Errorf("%s: %w", how.Tracer, err)
		}
		*dst = results
		return nil
	}}
}

var errNoTraces = errors.New("the node gave no traces")

type traceItem[T any] struct {
	txHash common.Hash
	result T
	err    error
}

// parseTraces pairs a block's traces with its transactions: by hash, or by
// position if the node names none and the counts agree. Traces with one hash go in order.
// A system call or a repeat without a trace gets the zero T.
func parseTraces[T any](raw []byte, txs []chain.Receipt, parse func(*jx.Decoder) (T, error)) ([]T, error) {
	var items []traceItem[T]
	named := map[common.Hash][]int{}
	err := jx.DecodeBytes(raw).Arr(func(d *jx.Decoder) error {
		item, err := parseTraceItem(d, parse)
		if item.txHash != (common.Hash{}) {
			named[item.txHash] = append(named[item.txHash], len(items))
		}
		items = append(items, item)
		return err
	})
	if err != nil {
		return nil, err
	}
	required := paidFor(txs)
	if len(items) == 0 && required > 0 {
		return nil, errNoTraces
	}
	if len(named) == 0 && (len(items) < required || len(items) > len(txs)) {
		return nil, fmt.Errorf("%d traces without hashes for %d transactions", len(items), len(txs))
	}
	results := make([]T, len(txs))
	for i, tx := range txs {
		at, found := i, len(named) == 0 && i < len(items)
		left, traced := named[tx.TxHash]
		if len(left) > 0 {
			at, found, named[tx.TxHash] = left[0], true, left[1:]
		}
		if !found && (traced || i >= required) {
			continue
		}
		if !found {
			return nil, fmt.Errorf("no trace of transaction %s", tx.TxHash)
		}
		if items[at].err != nil {
			return nil, fmt.Errorf("transaction %s: %w", tx.TxHash, items[at].err)
		}
		results[i] = items[at].result
	}
	return results, nil
}

func parseTraceItem[T any](d *jx.Decoder, parse func(*jx.Decoder) (T, error)) (item traceItem[T], err error) {
	hasResult := false
	err = EachField(d, func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "txHash":
			var hash upstream.Quantity
			err = hash.Decode(d)
			item.txHash = hash.Hash()
		case "result":
			hasResult = true
			item.result, err = parse(d)
		case "error":
			var text jx.Raw
			if text, err = d.Raw(); string(bytes.TrimSpace(text)) != `""` {
				item.err = fmt.Errorf("the tracer failed: %.200s", string(text))
			}
		default:
			err = d.Skip()
		}
		return err
	})
	if item.err == nil && !hasResult {
		item.err = errors.New("the trace has no result")
	}
	return item, err
}
