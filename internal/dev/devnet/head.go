package devnet

import (
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
)

// nextHeadKey holds the hash of the block that SetHead was last given. geth
// announces a head while its writes are still in memory, so this goes to disk
// first, and takes the block and its state along.
var nextHeadKey = []byte("devnet-next-head")

// Head returns the head block.
func (n *Node) Head() *types.Block {
	head := n.chain.CurrentBlock()
	return n.chain.GetBlock(head.Hash(), head.Number.Uint64())
}

// SetHead makes any stored block the head, and announces it alone. With a data
// folder, no crash loses a higher head once it has been announced.
func (n *Node) SetHead(block *types.Block) error {
	db := n.eth.ChainDb()
	err := errors.Join(db.Put(nextHeadKey, block.Hash().Bytes()), db.SyncKeyValue())
	if err == nil {
		_, err = n.chain.SetCanonical(block)
	}
	if err != nil {
		return fmt.Errorf("making block %d the head: %w", block.NumberU64(), err)
	}
	return nil
}

// recoverHead finishes a SetHead that a crash cut short. Mining and re-orgs only
// ever raise the head, so a lower block is one that the chain has since left behind.
func (n *Node) recoverHead() error {
	db := n.eth.ChainDb()
	if found, err := db.Has(nextHeadKey); !found {
		return err
	}
	hash, err := db.Get(nextHeadKey)
	if err != nil {
		return err
	}
	if block := n.chain.GetBlockByHash(common.BytesToHash(hash)); block != nil && block.NumberU64() > n.Head().NumberU64() {
		return n.SetHead(block)
	}
	return nil
}
