package testkit

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/dev/devnet"
)

// Oracle says what a stream should hold for any block that a node has stored,
// on any branch. Receipts are the node's own replies. Account updates come from
// running the block in the node's processor with tracing hooks, which needs the
// parent's state. Transfers come from those, and from its callTracer. It is safe for concurrent use.
type Oracle struct {
	// Traced leaves out system calls and rewards, as the trace source does.
	Traced bool
	// Wrapped are the tokens that the server has been told wrap ether.
	Wrapped []common.Address

	node *devnet.Node
	// A block never changes, so the node is asked about it once, however many clients are checked.
	blockReceipts  memo[common.Hash, []map[string]any]
	blockSteps     memo[common.Hash, []step]
	blockTransfers memo[common.Hash, []Transfer]
	matches        memo[question, []Item]
}

type question struct {
	query  string
	block  common.Hash
	traced bool
}

// memo keeps the results of work that succeeded.
type memo[K comparable, V any] struct{ results sync.Map }

func (m *memo[K, V]) get(key K, work func() (V, error)) (V, error) {
	if result, has := m.results.Load(key); has {
		return result.(V), nil
	}
	result, err := work()
	if err == nil {
		m.results.Store(key, result)
	}
	return result, err
}

// NewOracle returns a node's oracle.
func NewOracle(node *devnet.Node) *Oracle { return &Oracle{node: node} }

// NodeAddr returns the node's host:port.
func (o *Oracle) NodeAddr() string { return strings.TrimPrefix(o.node.HTTPURL(), "http://") }

// Block returns a block on any branch, or nil.
func (o *Oracle) Block(hash common.Hash) Block { return o.node.Chain().GetBlockByHash(hash) }

// Matches returns the items that q selects from a block, in order.
func (o *Oracle) Matches(q Query, block Block) ([]Item, error) {
	if block.NumberU64() == 0 {
		return nil, nil
	}
	find := map[Stream]func(Query, Block) ([]map[string]any, error){Receipts: o.receipts, Updates: o.updates, Transfers: o.transfers, Logs: o.logs}[q.Stream]
	q.Options = nil // they don't bear on matching
	items, err := o.matches.get(question{q.String(), block.Hash(), o.Traced}, func() ([]Item, error) {
		matches, err := find(q, block)
		items := make([]Item, len(matches))
		for i, fields := range matches {
			if !q.NoRemoved {
				fields["removed"] = false
			}
			if q.Timestamps {
				fields["blockTimestamp"] = hexutil.Uint64(block.Time())
			}
			items[i] = NewItem(fields)
		}
		return items, err
	})
	if err != nil {
		return nil, fmt.Errorf("asking the node about block %d: %w", block.NumberU64(), err)
	}
	return slices.Clone(items), nil
}

func (o *Oracle) receipts(q Query, block Block) (matches []map[string]any, err error) {
	all, err := o.blockReceipts.get(block.Hash(), func() ([]map[string]any, error) { return o.askReceipts(block) })
	for _, fields := range all {
		if q.wantsReceipt(fields) {
			matches = append(matches, maps.Clone(fields))
		}
	}
	return matches, err
}

func (o *Oracle) logs(q Query, block Block) (matches []map[string]any, err error) {
	receipts, err := o.receipts(Query{}, block)
	for _, receipt := range receipts {
		for _, log := range receipt["logs"].([]any) {
			if fields := log.(map[string]any); q.wantsLog(fields) {
				matches = append(matches, maps.Clone(fields))
			}
		}
	}
	return matches, err
}

func (o *Oracle) askReceipts(block Block) ([]map[string]any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	var result json.RawMessage
	if err := Call(ctx, HTTP(o.NodeAddr()), &result, "eth_getBlockReceipts", block.Hash()); err != nil {
		return nil, err
	}
	raws, err := splitArray(result)
	if err != nil || len(raws) != len(block.Transactions()) {
		return nil, fmt.Errorf("for %d transactions, the receipts are %.300s", len(block.Transactions()), result)
	}
	all := make([]map[string]any, len(raws))
	for i, raw := range raws {
		if all[i], err = decodeObject(raw); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (o *Oracle) steps(block Block) ([]step, error) {
	return o.blockSteps.get(block.Hash(), func() ([]step, error) { return runSteps(o.node.Chain(), block) })
}

func (o *Oracle) updates(q Query, block Block) (matches []map[string]any, err error) {
	steps, err := o.steps(block)
	if err != nil {
		return nil, err
	}
	for _, s := range steps {
		if o.Traced && (s.cause == "system" || s.cause == "reward") {
			continue
		}
		add := func(fields map[string]any) {
			fields["blockHash"], fields["blockNumber"], fields["cause"] = block.Hash(), block.NumberU64(), s.cause
			if s.cause == "transaction" {
				fields["transactionHash"], fields["transactionIndex"] = block.Transactions()[s.index].Hash(), hexutil.Uint(s.index)
			}
			matches = append(matches, fields)
		}
		for _, c := range s.fields {
			if q.wantsField(c) {
				add(c.render())
			}
		}
		storage := map[common.Address]map[common.Hash]any{}
		for _, c := range s.slots {
			if !q.wantsSlot(c) {
				continue
			}
			if storage[c.account] == nil {
				storage[c.account] = map[common.Hash]any{}
			}
			storage[c.account][c.slot] = c.render()
		}
		if len(storage) > 0 {
			add(map[string]any{"storageUpdate": storage})
		}
	}
	return matches, nil
}

func (c fieldChange) render() map[string]any {
	fields := map[string]any{"address": c.account, c.key: c.value, "previous": c.previous}
	if c.destroyed {
		fields["destroyed"] = true
	}
	return fields
}

func (c slotChange) render() map[string]any {
	fields := map[string]any{"value": c.value, "previous": c.previous}
	if len(c.inputs) > 0 {
		fields["preKeccak256StorageKey"] = c.inputs
	}
	if c.offset > 0 {
		fields["offset"] = hexutil.Uint64(c.offset)
	}
	return fields
}
