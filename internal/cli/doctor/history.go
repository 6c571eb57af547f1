package doctor

import (
	"context"
	"errors"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/follow"
)

// olderBlocks fetches the first block of an empty journal.
func (c *checker) olderBlocks(ctx context.Context) *finding {
	if c.head == nil {
		return nil
	}
	start, err := follow.FindStart(ctx, c.Client, false)
	if err == nil && start.Limit != follow.Fork {
		start.First, err = c.fetchFrom(ctx, min(start.First, start.Head), start.Head)
	}
	switch {
	case err != nil:
		return found(limited, "", "%v", err)
	case start.Limit == follow.Fork:
		return found(works, "", "none are needed: the node is a fork, and a new journal starts at block %d, after the forked one", start.First)
	case start.Limit != "":
		return found(limited, "keep more history, or a longer absence will end every cursor",
			"the node lacks older %s, so a new journal starts no earlier than block %d, not at %d", start.Limit, start.First, start.Wanted)
	}
	return found(works, "", "block %d, where a new journal would start, has been fetched with its receipts", start.First)
}

// fetchFrom fetches the first block from number on, past any heights that the chain has skipped, and returns its number.
func (c *checker) fetchFrom(ctx context.Context, number, head uint64) (uint64, error) {
	for ; ; number++ {
		if _, _, err := follow.Fetch(ctx, c.Client, number); number == head || !errors.Is(err, follow.ErrNoBlock) {
			return number, err
		}
	}
}

func (c *checker) olderState(ctx context.Context) *finding {
	if c.report == nil || c.choice.Info.Name == chain.SourceOff {
		return nil
	}
	switch start, err := follow.FindStart(ctx, c.Client, true); {
	case err != nil:
		return found(limited, "", "%v", err)
	case start.Limit == follow.State:
		return found(limited, "keep more state, or a longer absence will leave blocks without account updates",
			"the node lacks older state, so a new journal starts at block %d, not %d", start.First, start.Wanted)
	case start.First > start.Head:
		return nil
	default:
		return found(works, "", "can be read before block %d, where a new journal starts", max(start.First, 1))
	}
}
