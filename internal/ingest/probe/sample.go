package probe

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/upstream"
)

// sampleDepth is how far below the head a block with transactions is looked for.
const sampleDepth = 16

type sampleBlock struct {
	Hash, ParentHash common.Hash
	Number, GasUsed  upstream.Quantity
	Transactions     []common.Hash
}

// sample returns the recent block that is cheapest to trace, if possible one with
// transactions. It is nil if the node has made no block whose parent's state it has.
// A block that a development node has only forked says nothing of that node.
func (r *Report) sample(ctx context.Context, head sampleBlock) (*chain.Block, error) {
	top := head.Number.Uint64()
	count := min(top, sampleDepth)
	if fork := r.node.Client.Active().ForkBlock(ctx); fork != nil {
		count = min(count, top-min(top, *fork))
	}
	blocks, calls := make([]sampleBlock, count), make([]*query.Call, count)
	for i := range blocks {
		calls[i] = query.Optional(query.Into(&blocks[i], "eth_getBlockByNumber", hexutil.Uint64(top-uint64(i)), false))
	}
	if err := r.node.Ask(ctx, calls...); err != nil {
		return nil, err
	}
	blocks = slices.DeleteFunc(blocks, func(b sampleBlock) bool { return len(b.Transactions) == 0 && b.Hash != head.Hash })
	cost := func(b sampleBlock) uint64 {
		if len(b.Transactions) == 0 {
			return math.MaxUint64
		}
		return b.GasUsed.Uint64()
	}
	slices.SortStableFunc(blocks, func(a, b sampleBlock) int { return cmp.Compare(cost(a), cost(b)) })
	for _, b := range blocks {
		state := query.AnyState(b.ParentHash)
		if err := r.test(ctx, state); err != nil {
			return nil, err
		}
		if state.Err == nil {
			return b.outline(), nil
		}
	}
	return nil, nil
}

// outline returns as much of the block as a trace is checked against.
func (b sampleBlock) outline() *chain.Block {
	block := &chain.Block{Header: chain.Header{Ref: chain.Ref{Number: b.Number.Uint64(), Hash: b.Hash}}}
	for _, hash := range b.Transactions {
		block.Receipts = append(block.Receipts, chain.Receipt{TxHash: hash})
	}
	return block
}
