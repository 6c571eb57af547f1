package poll

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// largeParam is the size from which a filter is slow to store. It is copied several
	// times on its way to the disk, and everyone's writes wait behind it.
	largeParam = 64 << 10
	// A maker stores one large filter at a time, and then waits pauseFactor times as long as that took.
	pauseFactor = 3
	// A write that took longer than this was waiting for a store that was away.
	longestWrite = time.Second
)

// largeWrites has the queues for storing large filters. Makers seldom share one.
type largeWrites struct {
	seed   maphash.Seed
	queues [256]*semaphore.Weighted
}

func newLargeWrites() *largeWrites {
	l := &largeWrites{seed: maphash.MakeSeed()}
	for i := range l.queues {
		l.queues[i] = semaphore.NewWeighted(1)
	}
	return l
}

// await returns once m may store a filter with these parameters. It must then call done.
func (l *largeWrites) await(ctx context.Context, m Maker, params [][]byte) (done func(), err error) {
	if !slices.ContainsFunc(params, func(param []byte) bool { return len(param) >= largeParam }) {
		return func() {}, nil
	}
	queue := l.queues[maphash.Comparable(l.seed, m)%uint64(len(l.queues))]
	if err := queue.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	began := time.Now()
	return func() { time.AfterFunc(pauseFactor*min(time.Since(began), longestWrite), func() { queue.Release(1) }) }, nil
}
