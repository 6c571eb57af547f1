package journal_test

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestCapacity(t *testing.T) {
	t.Parallel()
	const start = 1_700_000_000
	every := func(seconds float64) func(uint64) uint64 {
		return func(n uint64) uint64 { return start + uint64(seconds*float64(n)) }
	}
	for name, c := range map[string]struct {
		blocks uint64
		retain time.Duration
		time   func(number uint64) uint64
		want   uint64
	}{
		"one block":          {1, time.Hour, every(12), 3600},
		"young":              {20, time.Hour, every(2), 1800},
		"young, and idle":    {3, time.Hour, every(1000), 300},
		"four a second":      {281, time.Hour, every(0.25), 14400},
		"full":               {400, time.Minute, every(12), 256},
		"slow":               {300, 5 * time.Hour, every(30), 600},
		"the head is in ms":  {20, time.Hour, func(n uint64) uint64 { return every(2)(n) * (1 + n/20*999) }, 1800},
		"the oldest is zero": {20, time.Hour, func(n uint64) uint64 { return every(2)(n) * min(n-1, 1) }, 1800},
	} {
		j := testkit.Must(journal.Open("data", journal.Options{FS: vfs.NewMem(), Retain: c.retain}))
		hash := func(n uint64) common.Hash { return common.Hash{1, byte(n >> 8), byte(n)} }
		var u chain.Update
		for n := uint64(1); n <= c.blocks; n++ {
			b := &chain.Block{Header: chain.Header{Ref: chain.Ref{Number: n, Hash: hash(n)}, Parent: hash(n - 1), Time: c.time(n)}}
			u.Blocks, u.Head = append(u.Blocks, b), &b.Ref
		}
		testkit.OK(t, j.Apply(t.Context(), u))
		if got := testkit.Must(j.Capacity(j.View())); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
		testkit.OK(t, j.Close())
	}
}
