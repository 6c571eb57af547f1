package follow

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/internal/upstream"
)

const (
	// One fetch stops at maxRun blocks, or soon after runBytes. That bounds the
	// memory of a catch-up, and makes one journal write of many blocks.
	maxRun   = 256
	runBytes = 16 << 20
	// Small blocks are asked for several at a time, up to about groupBytes a reply.
	maxGroup   = 8
	groupBytes = 1 << 20
	// parallelFetches hides a hosted node's latency without using up its allowance at once.
	parallelFetches = 8
	// parallelBytes is shared by the fetches under way. Nothing tells a block's size
	// beforehand, and any may have 50 MB, so a fetch that passes its share is given up.
	parallelBytes = 64 << 20
)

// fill makes the first of blocks whole, and returns how many: at least one of any, unless it fails. A block
// may be no more than a number, and then counts too if it is absent. blockBytes is the size to expect.
func (f *fetcher) fill(ctx context.Context, blocks []*block, blockBytes int) (int, error) {
	blockBytes = max(blockBytes, 1)
	var err error
	parallel := min(parallelBytes/2/blockBytes, parallelFetches) // a share is twice what is expected, or more
	inParallel := parallel > 1 && len(blocks) > 1
	if inParallel {
		err = f.fillInParallel(ctx, blocks, parallel, min(max(groupBytes/blockBytes, 1), maxGroup))
	}
	if !inParallel || errors.Is(err, upstream.ErrOverAllowance) {
		err = f.fillInTurn(ctx, blocks)
	}
	switch filled := slices.IndexFunc(blocks, func(b *block) bool { return !b.whole && !b.absent }); {
	case filled < 0:
		return len(blocks), nil
	case filled > 0:
		return filled, nil
	}
	return 0, err
}

func (f *fetcher) fillInParallel(ctx context.Context, blocks []*block, parallel, groupSize int) error {
	var (
		running errgroup.Group
		turns   = make(chan struct{}, parallel)
		size    atomic.Int64
		failed  atomic.Bool // the groups under way go on: those before the failure are of use
	)
	for group := range slices.Chunk(blocks, groupSize) {
		if turns <- struct{}{}; failed.Load() || size.Load() >= runBytes {
			break
		}
		running.Go(func() error {
			defer func() { <-turns }()
			share, cancel := upstream.WithAllowance(ctx, parallelBytes/parallel)
			defer cancel()
			err := f.fillGroup(share, group)
			if err != nil {
				failed.Store(true)
				err = cmp.Or(context.Cause(share), err)
			}
			for _, b := range group {
				size.Add(int64(b.size))
			}
			return err
		})
	}
	return running.Wait()
}

// fillInTurn takes blocks of any size, one at a time.
func (f *fetcher) fillInTurn(ctx context.Context, blocks []*block) error {
	size := 0
	for _, b := range blocks[:min(len(blocks), parallelFetches*maxGroup)] { // then parallel fetches get another chance
		if size >= runBytes {
			break
		}
		if !b.absent {
			if err := f.fillGroup(ctx, []*block{b}); err != nil {
				return err
			}
		}
		size += b.size
	}
	return nil
}

// fillGroup asks for all that the blocks lack in one batch, and then repairs what is wrong with the answers.
func (f *fetcher) fillGroup(ctx context.Context, group []*block) error {
	var batch []upstream.Request
	withReceipts := f.hasBlockReceipts()
	group = slices.DeleteFunc(slices.Clone(group), func(b *block) bool { return b.whole })
	for _, b := range group {
		var name any = b.Hash
		if b.headerJSON == nil {
			name = hexutil.Uint64(b.Number)
			batch = append(batch, byNumber(name))
		}
		if withReceipts && !b.asked {
			batch = append(batch, blockReceipts(name))
		}
	}
	if len(batch) > 0 {
		if err := f.askWithReceipts(ctx, once, batch); err != nil {
			return err
		}
	}
	for _, b := range group {
		if b.headerJSON == nil {
			found, err := f.readBlock(batch[0].Result)
			if b.absent = err != nil || found.Number != b.Number; !b.absent {
				*b = *found
			}
			batch = batch[1:]
		}
		if withReceipts && !b.asked {
			if !b.absent {
				f.takeAll(b, batch[0])
			}
			batch = batch[1:]
		}
		if err := f.complete(ctx, b); err != nil {
			return err
		}
	}
	return nil
}
