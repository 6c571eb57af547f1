package devnet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
)

// How far the tags trail the head: one epoch and two, much as on mainnet.
const (
	safeDepth  = 32
	finalDepth = 64
)

const withdrawalsPerBlock = 16 // mainnet's limit

// Mine makes a new head from the pending transactions and withdrawals, even if there are none.
func (n *Node) Mine() (*types.Block, error) { return n.mine(true) }

// mine returns no block if there is nothing to put in it, unless evenEmpty is set.
func (n *Node) mine(evenEmpty bool) (*types.Block, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.syncPool(); err != nil {
		return nil, err
	}
	taken := min(len(n.withdrawals), withdrawalsPerBlock)
	if pending, _ := n.eth.TxPool().Stats(); !evenEmpty && pending+taken == 0 {
		return nil, nil
	}
	block, err := n.assemble(BlockSpec{Withdrawals: n.withdrawals[:taken:taken]}, true)
	if err != nil {
		return nil, err
	}
	if !evenEmpty && len(block.Transactions())+taken == 0 {
		return nil, nil // what is pending can't pay the base fee
	}
	if err := n.Insert(block); err != nil {
		return nil, err
	}
	if err := n.SetHead(block); err != nil {
		return nil, err
	}
	n.withdrawals = n.withdrawals[taken:]
	n.moveTags(block)
	return block, nil
}

// moveTags sets the safe and finalized blocks for a head.
func (n *Node) moveTags(head *types.Block) {
	if n.cfg.Manual {
		return
	}
	below := func(depth uint64) *types.Header {
		return n.chain.GetHeaderByNumber(head.NumberU64() - min(depth, head.NumberU64()))
	}
	n.chain.SetSafe(below(safeDepth))
	n.chain.SetFinalized(below(finalDepth))
}

func (n *Node) mineOnTime(ctx context.Context) {
	ticker := time.NewTicker(n.cfg.BlockTime)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if _, err := n.Mine(); err != nil {
				slog.Error("The development chain could not mine", "err", err)
			}
		}
	}
}

// mineOnDemand takes two goroutines, because mining waits for the pool and the
// pool waits for its subscribers.
func (n *Node) mineOnDemand(ctx context.Context) {
	arrivals := make(chan core.NewTxsEvent)
	sub := n.eth.TxPool().SubscribeTransactions(arrivals, true)
	n.workers.Go(func() {
		defer sub.Unsubscribe()
		for {
			select {
			case <-ctx.Done():
				return
			case <-arrivals:
				n.wakeMiner()
			}
		}
	})
	n.workers.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-n.wake:
			}
			if block, err := n.mine(false); err != nil {
				slog.Error("The development chain could not mine", "err", err)
			} else if block != nil {
				n.wakeMiner() // there may be more than a block holds
			}
		}
	})
}

func (n *Node) wakeMiner() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// AddWithdrawal queues a withdrawal for the next block that is mined.
func (n *Node) AddWithdrawal(to common.Address, gwei uint64) {
	n.queueWithdrawal(&types.Withdrawal{Address: to, Amount: gwei})
}

func (n *Node) queueWithdrawal(w *types.Withdrawal) {
	n.mu.Lock()
	n.withdrawals = append(n.withdrawals, w)
	n.mu.Unlock()
	n.wakeMiner()
}

// Reorg abandons the last depth blocks for a branch that is one block longer,
// and returns its head. The branch starts with an empty block, so each
// transaction and withdrawal is mined again one block later than before.
func (n *Node) Reorg(depth uint64) (*types.Block, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	head := n.Head().NumberU64()
	limit := head
	if final := n.chain.CurrentFinalBlock(); final != nil {
		limit -= min(head, final.Number.Uint64())
	}
	switch {
	case depth == 0:
		return nil, errors.New("the depth of a re-org must be at least 1")
	case limit == 0:
		return nil, errors.New("there is no block to abandon yet: send a transaction or call dev_mine first")
	case depth > limit:
		return nil, fmt.Errorf("a re-org of depth %d would abandon a finalized block: the most is now %d", depth, limit)
	}
	fork := n.chain.GetBlockByNumber(head - depth)
	tip, err := n.Build(BlockSpec{Parent: fork})
	for number := fork.NumberU64() + 1; err == nil && number <= head; number++ {
		tip, err = n.rebuild(n.chain.GetBlockByNumber(number), tip)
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
