package derive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/retry"
)

const (
	// Rounds of refill come ever more seldom, until another block goes missing.
	firstRefill, slowestRefill = time.Second, 30 * time.Second
	// refillFailures ends a round, which bounds the work that is spent on blocks that will never be had.
	refillFailures = 4
)

// lackingBlocks are the canonical blocks that lack a part which may yet be had: their account changes, and so
// everything, or else just their ether transfers, as do those that an earlier release stored.
type lackingBlocks struct {
	part  chain.Parts
	gauge prometheus.Gauge
	added chan struct{}

	mu sync.Mutex
	// failures counts, for each block, the tries that have failed since it was added.
	failures map[chain.Ref]int
}

func newLackingBlocks(part chain.Parts, gauge prometheus.Gauge) *lackingBlocks {
	return &lackingBlocks{part: part, gauge: gauge, added: make(chan struct{}, 1), failures: map[chain.Ref]int{}}
}

func (m *lackingBlocks) edit(change func(failures map[chain.Ref]int)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(m.failures)
	m.gauge.Set(float64(len(m.failures)))
}

func (m *lackingBlocks) add(block chain.Ref) {
	m.edit(func(failures map[chain.Ref]int) { failures[block] = 0 })
	select {
	case m.added <- struct{}{}:
	default:
	}
}

// inTurn returns the blocks from oldest on: those that have failed least first, and of them the newest.
func (m *lackingBlocks) inTurn(oldest uint64) (blocks []chain.Ref) {
	m.edit(func(failures map[chain.Ref]int) {
		maps.DeleteFunc(failures, func(block chain.Ref, _ int) bool { return block.Number < oldest })
		blocks = slices.SortedFunc(maps.Keys(failures), func(a, b chain.Ref) int {
			return cmp.Or(cmp.Compare(failures[a], failures[b]), cmp.Compare(b.Number, a.Number))
		})
	})
	return blocks
}

// lacking returns the canonical block with that number, and whether it is one of m's.
func (d *deriver) lacking(m *lackingBlocks, number uint64) (chain.Ref, bool) {
	block, lacks, err := d.Journal.CanonicalLacks(number)
	if err != nil || (lacks&(chain.AccountChanges|chain.EtherTransfers)).First() != m.part {
		return block, false
	}
	header, err := d.Journal.Header(block)
	return block, err == nil && !header.Skipped()
}

// refill tries such blocks again until ctx ends. The trouble may have
// passed, or the operator have added a node that keeps more state.
func (d *deriver) refill(ctx context.Context, m *lackingBlocks) {
	defer m.edit(func(failures map[chain.Ref]int) { clear(failures) }) // in a cluster the next leader counts them
	view := d.Journal.View()
	floor := view.Base().Number
	if fork := d.Upstream.Active().ForkBlock(ctx); fork != nil { // a forked block is its provider's work
		floor = max(floor, *fork)
	}
	for number := view.Head.Number; number > floor && ctx.Err() == nil; number-- {
		if block, lacks := d.lacking(m, number); lacks {
			m.add(block)
		}
	}
	for backoff := retry.NewBackoff(firstRefill, slowestRefill); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-m.added:
			backoff.Reset()
			_ = backoff.Wait(ctx) // the loop's condition sees the end
		case <-time.After(backoff.Next()):
		}
		d.refillRound(ctx, m)
	}
}

// refillRound works on one block at a time, so that it takes little from the live ones.
func (d *deriver) refillRound(ctx context.Context, m *lackingBlocks) {
	var (
		view           = d.Journal.View()
		filled, failed int
		// Nodes prune the oldest states first, so none up to this block is worth asking for.
		prunedUpTo uint64
	)
	stillLacks := func(block chain.Ref) bool {
		canonical, lacks := d.lacking(m, block.Number)
		return lacks && canonical == block
	}
	for _, block := range m.inTurn(view.Oldest.Number) {
		if failed == refillFailures || ctx.Err() != nil {
			break
		}
		if block.Number <= prunedUpTo {
			continue
		}
		var err error
		lacks := stillLacks(block)
		if lacks {
			err = d.tryOnce(ctx, block)
			if lacks = stillLacks(block); !lacks {
				filled++
			}
		}
		switch {
		case !lacks:
			m.edit(func(failures map[chain.Ref]int) { delete(failures, block) })
		case errors.Is(err, source.ErrPruned) && block.Number+pruneDepth <= view.Head.Number:
			prunedUpTo = block.Number
		default:
			failed++
			m.edit(func(failures map[chain.Ref]int) { failures[block]++ })
		}
	}
	if filled > 0 {
		d.Log.Info(m.part.Name()+" that were missing have been filled in", "blocks", filled)
	}
}
