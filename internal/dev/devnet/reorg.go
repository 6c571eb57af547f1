package devnet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/core/types"
)

// Reorg abandons the last depth blocks for a branch that is one block longer,
// and returns its head. The branch starts with an empty block, so each
// transaction and withdrawal is mined again one block later than before.
func (n *Node) Reorg(depth uint64) (*types.Block, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.reorg(depth, n.rebuild)
}

// ReorgAndDrop is Reorg to a branch of empty blocks. What the abandoned blocks
// held is forgotten, and what was waiting in the pool still waits.
func (n *Node) ReorgAndDrop(depth uint64) (*types.Block, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.sends != nil {
		n.sends.mu.Lock()
		defer n.sends.mu.Unlock()
	}
	waiting, err := n.pooled()
	if err != nil {
		return nil, err
	}
	tip, err := n.reorg(depth, func(_, parent *types.Block) (*types.Block, error) { return n.Build(BlockSpec{Parent: parent}) })
	if err != nil {
		return nil, err
	}
	return tip, n.refillPool(waiting)
}

// reorg makes the new branch of an empty block, and then what replace gives for each abandoned one.
func (n *Node) reorg(depth uint64, replace func(abandoned, parent *types.Block) (*types.Block, error)) (*types.Block, error) {
	head := n.Head().NumberU64()
	switch limit := head - min(head, n.finalized()); {
	case depth == 0:
		return nil, errors.New("the depth of a re-org must be at least 1")
	case head == 0:
		return nil, errors.New("there is no block to abandon yet: send a transaction or call dev_mine first")
	case depth > limit:
		return nil, fmt.Errorf("a re-org of depth %d would abandon a finalized block: the most is now %d", depth, limit)
	}
	fork := n.chain.GetBlockByNumber(head - depth)
	tip, err := n.Build(BlockSpec{Parent: fork})
	for number := fork.NumberU64() + 1; err == nil && number <= head; number++ {
		tip, err = replace(n.chain.GetBlockByNumber(number), tip)
	}
	if err != nil {
		return nil, err
	}
	if safe := n.chain.CurrentSafeBlock(); safe != nil && safe.Number.Uint64() > fork.NumberU64() {
		n.SetSafe(fork)
	}
	if err := n.SetHead(tip); err != nil {
		return nil, err
	}
	n.moveTags(tip)
	return tip, nil
}

// rebuild puts an abandoned block's contents on another parent. Transactions
// that can't go there, such as those whose blobs only the pool has kept, return
// through the pool.
func (n *Node) rebuild(abandoned, parent *types.Block) (*types.Block, error) {
	spec := BlockSpec{Parent: parent, Txs: abandoned.Transactions(), Withdrawals: abandoned.Withdrawals()}
	if !slices.ContainsFunc(spec.Txs, func(tx *types.Transaction) bool { return tx.Type() == types.BlobTxType }) {
		if block, err := n.Build(spec); err == nil {
			return block, nil
		}
	}
	spec.Txs = nil
	return n.Build(spec)
}
