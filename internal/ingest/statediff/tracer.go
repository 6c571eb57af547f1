package statediff

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
)

// The tracers that nodes have built in.
const (
	prestateTracer = "prestateTracer"
	keccakTracer   = "keccak256PreimageTracer"
	erc7562Tracer  = "erc7562Tracer"
)

// traceOptions is the options of a debug_trace call.
type traceOptions struct {
	Tracer string          `json:"tracer"`
	Config map[string]bool `json:"tracerConfig,omitempty"`
	// Timeout is for each transaction. geth's own 5 s is too little for a heavy one on a busy node.
	Timeout string `json:"timeout"`
}

func tracer(name string, options ...string) traceOptions {
	t := traceOptions{Tracer: name, Config: map[string]bool{}, Timeout: "30s"}
	for _, option := range options {
		t.Config[option] = true
	}
	return t
}

// traceQuery asks for a trace of block, and leaves one result for each of its transactions in dst.
func traceQuery[T any](dst *[]T, block *chain.Block, how traceOptions, parse func(*jx.Decoder) (T, error)) *query {
	return &query{method: "debug_traceBlockByHash", params: []any{block.Hash, how}, take: func(raw json.RawMessage) error {
		results, err := parseTraces(raw, block.Receipts, parse)
		if err != nil {
			return fmt.Errorf("%s: %w", how.Tracer, err)
		}
		*dst = results
		return nil
	}}
}

type traceItem[T any] struct {
	txHash common.Hash
	result T
	err    error
}

// parseTraces pairs a block's traces with its transactions: by hash, or by
// position if the node names none and the counts agree. A system call
// without a trace gets the zero T.
func parseTraces[T any](raw []byte, txs []chain.Receipt, parse func(*jx.Decoder) (T, error)) ([]T, error) {
	var items []traceItem[T]
	named := map[common.Hash]int{}
	err := jx.DecodeBytes(raw).Arr(func(d *jx.Decoder) error {
		item, err := parseTraceItem(d, parse)
		if item.txHash != (common.Hash{}) {
			if _, twice := named[item.txHash]; twice {
				return fmt.Errorf("two traces of transaction %s", item.txHash)
			}
			named[item.txHash] = len(items)
		}
		items = append(items, item)
		return err
	})
	if err != nil {
		return nil, err
	}
	required := paidFor(txs)
	if len(named) == 0 && (len(items) < required || len(items) > len(txs)) {
		return nil, fmt.Errorf("%d traces without hashes for %d transactions", len(items), len(txs))
	}
	results := make([]T, len(txs))
	for i, tx := range txs {
		at, found := named[tx.TxHash]
		if len(named) == 0 {
			at, found = i, i < len(items)
		}
		if !found && i >= required {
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
	err = eachField(d, func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "txHash":
			var hash word
			err = hash.read(d)
			item.txHash = hash.hash()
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

// tracedAccount is an account in a prestateTracer result. A nil field was left
// out: in a prestate that means zero, and in a diff's post it means unchanged.
type tracedAccount struct {
	balance, nonce *word
	code           []byte
	codeHash       *common.Hash
	storage        map[common.Hash]common.Hash
}

// prestate is the accounts that a transaction read, as they were before it.
type prestate map[common.Address]*tracedAccount

func parsePrestate(d *jx.Decoder) (prestate, error) {
	accounts := prestate{}
	return accounts, eachField(d, func(d *jx.Decoder, key []byte) error {
		address, err := parseAddress(key)
		if err != nil {
			return err
		}
		account := new(tracedAccount)
		accounts[address] = account
		if err := eachField(d, account.readField); err != nil {
			return fmt.Errorf("account %s: %w", address, err)
		}
		return nil
	})
}

func (a *tracedAccount) readField(d *jx.Decoder, key []byte) (err error) {
	switch string(key) {
	case "balance":
		a.balance = new(word)
		return a.balance.read(d)
	case "nonce":
		a.nonce = new(word)
		if err = a.nonce.read(d); err == nil && !a.nonce.IsUint64() {
			err = errors.New("the nonce exceeds 64 bits")
		}
		return err
	case "code":
		a.code, err = readBytes(d)
		return err
	case "codeHash":
		var hash word
		err = hash.read(d)
		a.codeHash = new(hash.hash())
		return err
	case "storage":
		a.storage = map[common.Hash]common.Hash{}
		return eachField(d, func(d *jx.Decoder, key []byte) error {
			slot, err := parseHash(key)
			if err != nil {
				return err
			}
			var value word
			err = value.read(d)
			a.storage[slot] = value.hash()
			return err
		})
	}
	return d.Skip()
}

// diff is a prestateTracer result in diff mode.
type diff struct{ pre, post prestate }

func parseDiff(d *jx.Decoder) (result diff, err error) {
	err = eachField(d, func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "pre":
			result.pre, err = parsePrestate(d)
		case "post":
			result.post, err = parsePrestate(d)
		default:
			err = d.Skip()
		}
		return err
	})
	if err == nil && (result.pre == nil || result.post == nil) {
		err = errors.New("the result is not a diff: it lacks pre or post")
	}
	return result, err
}

// preimageParsers read the inputs that a transaction hashed from each tracer that lists them.
var preimageParsers = map[string]func(*jx.Decoder) (*knownHashes, error){
	keccakTracer: func(d *jx.Decoder) (*knownHashes, error) {
		known := new(knownHashes)
		return known, d.ObjBytes(func(d *jx.Decoder, key []byte) error {
			if _, err := parseHash(key); err != nil {
				return err
			}
			return known.read(d)
		})
	},
	erc7562Tracer: func(d *jx.Decoder) (*knownHashes, error) {
		known := new(knownHashes)
		return known, known.readFrame(d)
	},
}

func (k *knownHashes) read(d *jx.Decoder) error {
	input, err := readBytes(d)
	if err == nil {
		k.addInput(input)
	}
	return err
}

// readFrame reads an erc7562Tracer call frame. geth lists all of a
// transaction's inputs in the top frame, and reth each frame's own.
func (k *knownHashes) readFrame(d *jx.Decoder) error {
	isFrame := false
	err := eachField(d, func(d *jx.Decoder, key []byte) error {
		switch string(key) {
		case "keccak":
			return d.Arr(k.read)
		case "calls":
			return d.Arr(k.readFrame)
		case "from":
			isFrame = true
		}
		return d.Skip()
	})
	if err == nil && !isFrame {
		return errors.New("the result is not a call frame")
	}
	return err
}
