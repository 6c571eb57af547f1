package follow

import (
	"context"
	"encoding/json"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/upstream"
)

// maxScan is the most blocks that are asked for at once, in looking for one with transactions.
const maxScan = 64

// searchRetries keep one wrong answer from passing for the end of a node's history.
var searchRetries = upstream.Retries{Tries: 3, FirstPause: 10 * time.Millisecond}

// history finds how far back one node has blocks, receipts and state. Nodes say
// "gone" with null, an empty list or any error, so only what they give counts.
// They prune oldest first, which allows a binary search.
type history struct {
	node *fetcher
	head uint64
	// blocks are those asked for so far; nil where the node has none.
	blocks map[uint64]*block
	// sawReceipts says that the node has given some block's receipts.
	sawReceipts bool
}

func newHistory(node *fetcher, tip *tip) *history {
	return &history{node: node, head: tip.Number, blocks: map[uint64]*block{tip.Number: tip.outline()}}
}

// outline returns a copy of b with no more than a search needs.
func (b *block) outline() *block { return &block{Header: b.Header, txs: b.txs} }

// search returns the lowest number from low up to high that has accepts, or high
// if none below it does. It tries low first, since most nodes have that.
func search(ctx context.Context, low, high uint64, has func(context.Context, uint64) (bool, error)) (uint64, error) {
	for n := low; low < high; n = low + (high-low)/2 {
		switch ok, err := has(ctx, n); {
		case err != nil:
			return 0, err
		case ok:
			high = n
		default:
			low = n + 1
		}
	}
	return low, nil
}

// firstBlock returns the number from which the node has every block, but no less than from.
func (h *history) firstBlock(ctx context.Context, from uint64) (uint64, error) {
	for high := h.head; high > from; {
		first, err := search(ctx, from, high, h.hasBlock)
		if err != nil || first == from {
			return from, err
		}
		// The number before may be one that the chain has skipped.
		found, err := h.ask(ctx, byHash(h.blocks[first].Parent))
		if err != nil || found[0] == nil || found[0].Number >= first {
			return first, err
		}
		high, h.blocks[found[0].Number] = found[0].Number, found[0]
	}
	return from, nil
}

// firstReceipts is firstBlock for receipts. It is past the head if the node lacks even those.
func (h *history) firstReceipts(ctx context.Context, from uint64) (uint64, error) {
	return search(ctx, from, h.head+1, h.hasReceipts)
}

// firstState is firstReceipts for the state before each block. A node that reads no state at all sets no bound.
func (h *history) firstState(ctx context.Context, from uint64) (uint64, error) {
	if has, err := h.hasStates(ctx, h.blocks[h.head].Hash); err != nil || !has {
		return from, err
	}
	return search(ctx, from, h.head+1, h.hasParentState)
}

// hasBlock doesn't go by genesis, which every node keeps.
func (h *history) hasBlock(ctx context.Context, n uint64) (bool, error) {
	n = max(n, 1)
	err := h.load(ctx, n, 1)
	return h.blocks[n] != nil, err
}

// hasReceipts goes by the next block that has transactions, since an empty one proves nothing.
func (h *history) hasReceipts(ctx context.Context, n uint64) (bool, error) {
	b, err := h.next(ctx, n, func(b *block) bool { return len(b.txs) > 0 })
	if b == nil {
		return true, err
	}
	b = b.outline()
	if h.node.hasBlockReceipts() {
		all := []upstream.Request{blockReceipts(b.Hash)}
		if err := h.node.askWithReceipts(ctx, once, all); err != nil && !upstream.TooLarge(err) {
			return false, err
		}
		h.node.takeAll(b, all[0])
	}
	if missing := b.missing(); len(missing) > 0 {
		one := []upstream.Request{{Method: "eth_getTransactionReceipt", Params: []any{b.txs[missing[0]]}, Check: notNull}}
		if err := h.node.Ask(ctx, searchRetries, one); err != nil || one[0].Err != nil {
			return false, err
		}
	}
	h.sawReceipts = true
	return true, nil
}

// hasParentState wants the block's own state too, since a node may keep one state, such as genesis's, among those that it prunes.
func (h *history) hasParentState(ctx context.Context, n uint64) (bool, error) {
	b, err := h.next(ctx, max(n, 1), func(b *block) bool { return !b.lacksParent() })
	if b == nil {
		return true, err
	}
	return h.hasStates(ctx, b.Parent, b.Hash)
}

func (h *history) hasStates(ctx context.Context, blocks ...common.Hash) (bool, error) {
	batch := make([]upstream.Request, len(blocks))
	for i, hash := range blocks {
		batch[i] = upstream.Request{Method: "eth_getBalance", Params: []any{common.Address{}, query.AtBlock{Hash: hash}}, Check: notNull}
	}
	err := h.node.Ask(ctx, searchRetries, batch)
	for _, request := range batch {
		if request.Err != nil {
			return false, err
		}
	}
	return true, err
}

// next returns the first block from number n on that suits, or nil.
func (h *history) next(ctx context.Context, n uint64, suits func(*block) bool) (*block, error) {
	for start := n; n <= h.head; n++ {
		if err := h.load(ctx, n, min(n-start+1, maxScan)); err != nil {
			return nil, err
		}
		if b := h.blocks[n]; b != nil && suits(b) {
			return b, nil
		}
	}
	return nil, nil
}

// load asks for up to count blocks from number first on, as far as one that is known.
func (h *history) load(ctx context.Context, first, count uint64) error {
	var batch []upstream.Request
	for n := first; n < first+count; n++ {
		if _, known := h.blocks[n]; known {
			break
		}
		batch = append(batch, byNumber(hexutil.Uint64(n)))
	}
	found, err := h.ask(ctx, batch...)
	for i, b := range found {
		n := first + uint64(i)
		if h.blocks[n] = nil; b != nil && b.Number == n {
			h.blocks[n] = b
		}
	}
	return err
}

// ask returns the block that each request brings, or nil.
func (h *history) ask(ctx context.Context, batch ...upstream.Request) ([]*block, error) {
	found := make([]*block, len(batch))
	for i := range batch {
		batch[i].Check = func(result json.RawMessage) error {
			b, err := h.node.readBlock(result)
			if err == nil {
				found[i] = b.outline()
			}
			return err
		}
	}
	return found, h.node.Ask(ctx, searchRetries, batch)
}
