package follow

import (
	"context"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/chain"
)

// fetchRun returns whole blocks from number first towards tip, each the parent of
// the next. Skipped heights are among them, but the last is a block.
func (f *Follower) fetchRun(ctx context.Context, node *fetcher, first uint64, tip *tip) ([]*block, error) {
	found, err := f.fetchByNumber(ctx, node, first, tip)
	if err != nil {
		return nil, err
	}
	var run []*block
	for _, b := range found {
		between, err := f.fetchByParent(ctx, node, first+uint64(len(run)), b)
		if err != nil && run == nil {
			return nil, err
		}
		if err != nil {
			break // the next fetch meets it again
		}
		run = append(append(run, between...), b)
	}
	size := 0
	for i, b := range run {
		if i > 0 && b.lacksParent() {
			b.Parent = run[i-1].Hash
		}
		if i > 0 && b.Parent != run[i-1].Hash {
			return nil, fmt.Errorf("upstream %s changed its chain at block %d while that was being read", node, b.Number)
		}
		size += b.size
	}
	f.blockBytes = size / len(run)
	return run, nil
}

// fetchByNumber returns the whole blocks that the node gives for the numbers from first on: at least one.
func (f *Follower) fetchByNumber(ctx context.Context, node *fetcher, first uint64, tip *tip) ([]*block, error) {
	blocks := make([]*block, min(tip.Number-first, maxRun-1)+1)
	for i := range blocks {
		blocks[i] = numbered(first + uint64(i))
	}
	if last := len(blocks) - 1; blocks[last].Number == tip.Number {
		blocks[last] = tip.block
	}
	done, err := node.fill(ctx, blocks, f.blockBytes)
	if err != nil {
		return nil, err
	}
	if blocks = slices.DeleteFunc(blocks[:done], func(b *block) bool { return b.absent }); len(blocks) > 0 {
		return blocks, nil
	}
	next, err := search(ctx, first+uint64(done), tip.Number, newHistory(node, tip).hasBlock)
	if err != nil {
		return nil, err
	}
	b, err := node.find(ctx, chain.Ref{Number: next}, byNumber(hexutil.Uint64(next)))
	if err != nil {
		return nil, err
	}
	return []*block{b}, node.fillGroup(ctx, []*block{b})
}

// fetchByParent returns what lies from number first up to, but without, b. Only parent
// hashes tell a height that the chain has skipped from a block that the node failed to give.
func (f *Follower) fetchByParent(ctx context.Context, node *fetcher, first uint64, b *block) (between []*block, err error) {
	if b.Number == first {
		return nil, nil
	}
	for err = node.link(ctx, b); err == nil && b.Number > first; between = append(between, b) {
		b, err = node.parent(ctx, b.ParentRef(), b.below)
	}
	slices.Reverse(between)
	for done := 0; err == nil && done < len(between); {
		var more int
		more, err = node.fill(ctx, between[done:], f.blockBytes)
		done += more
	}
	return between, err
}
