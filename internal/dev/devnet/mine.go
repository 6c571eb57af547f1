package devnet

import (
	"context"
	"log/slog"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
)

// DefaultFinalityDepth is two epochs, much as on mainnet.
const DefaultFinalityDepth = 64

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
	// What is finalized stays so, even after a restart with a greater depth.
	most := head.NumberU64() - min(n.finalized(), head.NumberU64())
	below := func(depth uint64) *types.Header {
		return n.chain.GetHeaderByNumber(head.NumberU64() - min(depth, most))
	}
	n.chain.SetSafe(below(*n.cfg.FinalityDepth / 2))
	n.chain.SetFinalized(below(*n.cfg.FinalityDepth))
}

// finalized returns the number of the finalized block, or 0 if there is none.
func (n *Node) finalized() uint64 {
	if final := n.chain.CurrentFinalBlock(); final != nil {
		return final.Number.Uint64()
	}
	return 0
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
