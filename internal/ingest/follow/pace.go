package follow

import (
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
)

const (
	minPoll = 250 * time.Millisecond
	maxPoll = 12 * time.Second
	// maxMissed is how many blocks in a row may come unannounced before we subscribe afresh.
	maxMissed = 3
)

// pace decides when to poll. Only its atomic fields are shared with the subscription.
type pace struct {
	// onDemand says that blocks come whenever someone sends a transaction.
	onDemand bool
	last     chain.Header
	gaps     []time.Duration // between the latest blocks

	subscribed atomic.Bool
	missed     atomic.Int32 // blocks that polling has found since the last announcement
}

func (p *pace) saw(h chain.Header) {
	if h.Parent == p.last.Hash && h.Time >= p.last.Time {
		seconds := min(h.Time-p.last.Time, uint64(maxPoll/time.Second))
		p.gaps = append(p.gaps[max(len(p.gaps)-15, 0):], time.Duration(seconds)*time.Second)
	}
	p.last = h
}

// missedOne notes a block that wasn't announced, and reports whether to subscribe afresh.
func (p *pace) missedOne() bool { return p.missed.Add(1)%maxMissed == 0 && p.subscribed.Load() }

// untilPoll is long just after a block, and short once the next is due. While
// announcements work, it leaves them time to come first.
func (p *pace) untilPoll(now time.Time) time.Duration {
	// The shortest recent gap is the block time: missed slots and idle spells only lengthen gaps.
	var blockTime, untilDue time.Duration
	if len(p.gaps) > 0 && !p.onDemand {
		blockTime = slices.Min(p.gaps)
	}
	if age := now.Sub(time.Unix(int64(p.last.Time), 0)); age >= 0 { // a clock ahead of ours says nothing
		untilDue = max(blockTime-age, 0)
	}
	if p.subscribed.Load() && p.missed.Load() == 0 {
		return min(untilDue+max(blockTime/2, time.Second), maxPoll)
	}
	return max(untilDue, blockTime/12, minPoll)
}

const (
	// longCatchUp is the distance at which a catch-up is worth a line in the log.
	longCatchUp = 2 * StartDepth
	reportEvery = 10 * time.Second
)

// progress logs a long catch-up.
type progress struct {
	log             *slog.Logger
	first           uint64
	began, reported time.Time // zero unless one is under way
}

// at notes that blocks next to last are still to be fetched.
func (p *progress) at(now time.Time, next, last uint64) {
	switch left := last - next + 1; {
	case p.began.IsZero() && left >= longCatchUp:
		p.first, p.began, p.reported = next, now, now
		p.log.Info("catching up", "from", next, "head", last, "blocks", left)
	case !p.began.IsZero() && next > p.first && now.Sub(p.reported) >= reportEvery:
		p.reported = now
		rate := float64(next-p.first) / now.Sub(p.began).Seconds()
		p.log.Info("catching up", "at", next-1, "head", last, "blocks_per_second", int(rate+0.5),
			"time_left", time.Duration(float64(left)/rate)*time.Second)
	}
}

func (p *progress) done(head uint64) {
	if !p.began.IsZero() {
		p.log.Info("caught up", "head", head, "took", time.Since(p.began).Round(time.Millisecond))
		p.began = time.Time{}
	}
}
