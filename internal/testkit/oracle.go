package testkit

import (
	"encoding/json"
	"fmt"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/dev/devnet"
)

// Oracle says what a stream should hold for any block that a node has stored,
// on any branch. Receipts are the node's own replies. Account updates come from
// running the block in the node's processor with tracing hooks, which needs the
// parent's state. It is safe for concurrent use.
type Oracle struct {
	// Traced leaves out system calls and rewards, as the trace source does.
	Traced bool

	node  *devnet.Node
	steps sync.Map // block hash to []step
}

// NewOracle returns a node's oracle.
func NewOracle(node *devnet.Node) *Oracle { return &Oracle{node: node} }

// Block returns a block on any branch, or nil.
func (o *Oracle) Block(hash common.Hash) Block { return o.node.Chain().GetBlockByHash(hash) }

// Matches returns the items that q selects from a block, in order.
func (o *Oracle) Matches(q Query, block Block) ([]Item, error) {
	if block.NumberU64() == 0 {
		return nil, nil
	}
	find := o.updates
	if q.Stream == Receipts {
		find = o.receipts
	}
	matches, err := find(q, block)
	if err != nil {
		return nil, fmt.Errorf("asking the node about block %d: %w", block.NumberU64(), err)
	}
	items := make([]Item, len(matches))
	for i, fields := range matches {
		if !q.NoRemoved {
			fields["removed"] = false
		}
		items[i] = NewItem(fields)
	}
	return items, nil
}

func (o *Oracle) receipts(q Query, block Block) (matches []map[string]any, err error) {
	client := o.node.Attach()
	defer client.Close()
	var all []json.RawMessage
	if err := client.Call(&all, "eth_getBlockReceipts", block.Hash()); err != nil {
		return nil, err
	}
	if len(all) != len(block.Transactions()) {
		return nil, fmt.Errorf("%d receipts for %d transactions", len(all), len(block.Transactions()))
	}
	for _, raw := range all {
		var r receipt
		if err := json.Unmarshal(raw, &r); err != nil {
			return nil, err
		}
		if q.wantsReceipt(r) {
			fields, _ := decodeObject(raw) // it has just been decoded
			matches = append(matches, fields)
		}
	}
	return matches, nil
}

func (o *Oracle) updates(q Query, block Block) (matches []map[string]any, err error) {
	cached, has := o.steps.Load(block.Hash())
	if !has {
		if cached, err = runSteps(o.node.Chain(), block); err != nil {
			return nil, err
		}
		o.steps.Store(block.Hash(), cached)
	}
	for _, s := range cached.([]step) {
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
