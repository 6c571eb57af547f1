package journal

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/testkit"
)

const (
	blockTime = 12
	// retained is how many blocks the tests' Retain holds, the head among them.
	retained = 301
)

// growTimed applies n blocks one by one. when turns each one's index and tidy
// timestamp into the one that it has. check is told how many are held after each.
func growTimed(t *testing.T, n int, when func(i int, tidy uint64) uint64, check func(i, held int)) {
	j := open(t, Options{Retain: (retained - 1) * blockTime * time.Second})
	defer j.Close()
	for i, b := range branch(t, root, "a", n) {
		b.Time = when(i, 1_700_000_000+blockTime*uint64(i))
		testkit.OK(t, j.Apply(t.Context(), to([]*chain.Block{b})))
		check(i, int(b.Number-j.View().Oldest.Number+1))
	}
}

func TestOddTimestampsNeitherHastenNorStopPruning(t *testing.T) {
	for name, odd := range map[string]func(uint64) uint64{
		"milliseconds":  func(tidy uint64) uint64 { return tidy * 1000 },
		"zero":          func(uint64) uint64 { return 0 },
		"the largest":   func(uint64) uint64 { return math.MaxUint64 },
		"minutes ahead": func(tidy uint64) uint64 { return tidy + 600 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			growTimed(t, 400, func(i int, tidy uint64) uint64 {
				if i == 0 || i == 40 || i == 280 || 350 <= i && i < 353 {
					return odd(tidy)
				}
				return tidy
			}, func(i, held int) {
				// Equal timestamps in a row hide the pace, which keeps a few blocks more.
				if want := min(i+1, retained); held != want && (i < 350 || held < want || held > want+witnesses) {
					t.Fatalf("after block %d it holds %d; want %d", i, held, want)
				}
			})
		})
	}
}

func TestARealJumpInTimeIsBelievedAndPruningGoesOn(t *testing.T) {
	const at, year = 320, 365 * 24 * 60 * 60
	for jump, want := range map[int]map[int]int{
		year:  {at + 2: retained, at + 3: minBlocks, at + 350: retained},
		-year: {at + 2: retained, at + 200: retained + 198, at + 350: retained},
	} {
		t.Run(fmt.Sprint(jump), func(t *testing.T) {
			t.Parallel()
			growTimed(t, at+351, func(i int, tidy uint64) uint64 {
				if i >= at {
					return tidy + uint64(jump)
				}
				return tidy
			}, func(i, held int) {
				if want, ok := want[i]; ok && held != want {
					t.Errorf("after block %d it holds %d; want %d", i, held, want)
				}
			})
		})
	}
}
