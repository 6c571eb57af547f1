package devnet

import (
	"context"
	"crypto/rand"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/miner"
)

// BlockSpec says what a block holds. The zero value is an empty block on the head.
type BlockSpec struct {
	// Parent is any block whose state the node has. It defaults to the head.
	Parent *types.Block
	// Txs go into the block in this order. One that is invalid there is an error.
	Txs         []*types.Transaction
	Withdrawals []*types.Withdrawal
	// Time defaults to now, or to a second after the parent if that is later.
	Time uint64
}

// Build makes a block and stores it, without moving the head. Two blocks made
// from one spec have different hashes.
func (n *Node) Build(spec BlockSpec) (*types.Block, error) {
	block, err := n.assemble(spec, false)
	if err != nil {
		return nil, err
	}
	return block, n.Insert(block)
}

// assemble makes a block. With fromPool, spec has no transactions and the pool's are taken.
func (n *Node) assemble(spec BlockSpec, fromPool bool) (*types.Block, error) {
	if spec.Parent == nil {
		spec.Parent = n.Head()
	}
	if spec.Time == 0 {
		spec.Time = max(spec.Parent.Time()+1, uint64(time.Now().Unix()))
	}
	number := spec.Parent.NumberU64() + 1
	args := &miner.BuildPayloadArgs{
		Parent:       spec.Parent.Hash(),
		Timestamp:    spec.Time,
		FeeRecipient: Coinbase,
		Withdrawals:  spec.Withdrawals,
		SlotNum:      &number,
	}
	rand.Read(args.Random[:])
	if n.chain.Config().IsCancun(new(big.Int).SetUint64(number), spec.Time) {
		args.BeaconRoot = &args.Random
	}
	block, _, err := n.eth.Miner().BuildTestingPayload(args, spec.Txs, len(spec.Txs) == 0 && !fromPool, nil)
	if err != nil {
		return nil, fmt.Errorf("building block %d: %w", number, err)
	}
	return block, nil
}

// Insert runs and stores blocks, parents first, without moving the head.
func (n *Node) Insert(blocks ...*types.Block) error {
	for _, block := range blocks {
		if _, err := n.chain.InsertBlockWithoutSetHead(context.Background(), block, false); err != nil {
			return fmt.Errorf("inserting block %d: %w", block.NumberU64(), err)
		}
	}
	return nil
}

// SetSafe moves the "safe" tag.
func (n *Node) SetSafe(block *types.Block) { n.chain.SetSafe(block.Header()) }

// SetFinalized moves the "finalized" tag. It keeps that from geth's freezer,
// which would delete the abandoned branches that a test may yet ask about.
func (n *Node) SetFinalized(block *types.Block) {
	n.chain.SetFinalized(block.Header())
	rawdb.WriteFinalizedBlockHash(n.eth.ChainDb(), common.Hash{})
}
