package journal

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/kv"
)

const (
	// minBlocks are kept whatever Retain says, so that a deep re-org can be undone.
	minBlocks = 256
	// deleteEvery spaces out range deletions, each of which slows reads a little.
	deleteEvery = 64
)

func (e *edit) prune() (err error) {
	keep, err := e.firstToKeep()
	if err == nil && keep != e.Oldest.Number {
		e.Oldest, err = e.canonical(keep)
	}
	if err != nil {
		return err
	}
	if e.Oldest.Number >= e.deletedBelow+deleteEvery {
		e.deletedBelow, e.deletes = e.Oldest.Number, true
	}
	return nil
}

// deletePruned comes after the view that has left those blocks behind, so that no reader misses them.
// If it fails, Health says so. After a crash, the next one takes them too.
func (j *Journal) deletePruned(oldest uint64) {
	_ = j.db.WriteInReserve(func(batch *pebble.Batch) {
		for space, below := range prunedBelow(oldest) {
			removeBelow(batch, space, below)
		}
	})
}

// prunedBelow gives, for each of blockSpaces, the first number that is kept.
func prunedBelow(oldest uint64) map[byte]uint64 {
	return map[byte]uint64{blockSpace: oldest, pendingSpace: oldest, summarySpace: oldest, txSpace: oldest >> eraBits}
}

// firstToKeep returns the number after that of the last block that is older than Retain. Where the
// chain's time has gone back, the blocks from before look new forever, and so go with the first that follows them.
func (e *edit) firstToKeep() (uint64, error) {
	keep := e.Oldest.Number
	if e.Head.Number-keep < minBlocks {
		return keep, nil
	}
	now, err := HeadTime(keep, e.Head.Number, e.canonical)
	retain := uint64(max(e.j.opts.Retain, 0) / time.Second)
	// The stride doubles, because a lower Retain may pass a million blocks at once.
	for next, stride := keep, uint64(1); stride > 0 && err == nil; {
		number, then := next+stride-1, now
		if number+minBlocks <= e.Head.Number {
			then, _, err = agreedTimes(number, number+witnesses-1, e.canonical)
		}
		if then <= now && now-then <= retain {
			stride /= 2
			continue
		}
		if next, stride = number+1, stride*2; then < now {
			keep = next
		}
	}
	return keep, err
}

// witnesses is how many blocks in a row are asked the time. Most must agree, so three odd
// timestamps among them change nothing, and a real jump counts from its fourth block.
const witnesses = 7

// HeadTime returns the time at the head of a chain, by its last few blocks.
func HeadTime(oldest, head uint64, canonical func(uint64) (chain.Header, error)) (uint64, error) {
	_, end, err := agreedTimes(head-min(head-oldest, witnesses-1), head, canonical)
	return end, err
}

// agreedTimes returns when a run of blocks began and ended, by the median of what each block's
// timestamp implies. It takes the shortest interval for the pace, which errs towards keeping blocks.
func agreedTimes(first, last uint64, canonical func(uint64) (chain.Header, error)) (start, end uint64, err error) {
	times, pace := make([]uint64, last-first+1), uint64(math.MaxUint64)
	for i := range times {
		h, err := canonical(first + uint64(i))
		if err != nil {
			return 0, 0, err
		}
		if times[i] = h.Time; i > 0 {
			pace = min(pace, times[i]-times[i-1]) // a step back wraps around, and is never the shortest
		}
	}
	for i := range times {
		times[i] -= uint64(i) * pace
	}
	slices.Sort(times)
	start = times[len(times)/2]
	return start, start + (last-first)*pace, nil
}

// freeSpace prunes the journal on a full disk, which refuses Apply. It drops whole
// files first, so that there is room to rewrite those that also hold what is kept.
func (j *Journal) freeSpace(ctx context.Context) error {
	e := j.newEdit()
	defer j.db.Discard(e.batch)
	if e.Empty {
		return nil
	}
	if err := errors.Join(e.prune(), e.advanceReady()); err != nil {
		return err
	}
	if err := j.db.WriteInReserve(func(batch *pebble.Batch) { j.setView(batch, &e.View, e.summarizedFrom) }); err != nil {
		return err
	}
	oldest := e.Oldest.Number
	for space, below := range prunedBelow(oldest) {
		if err := j.db.Excise(ctx, []byte{space}, numberKey(space, below)); err != nil {
			return err
		}
	}
	j.opts.Log.Warn("the disk is nearly full: dropped any blocks beyond --retain", "oldest", oldest, "head", e.Head.Number)
	// The newest files hold a view beside their blocks.
	if err := errors.Join(j.db.Compact(ctx, []byte{blockSpace}, numberKey(blockSpace, oldest+1)), j.db.Compact(ctx, kv.FormatKey, viewKey)); err != nil {
		j.opts.Log.Warn("cannot give back all of their space yet", "err", err)
	}
	return j.Health()
}
