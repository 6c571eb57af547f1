package follow

import (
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
	// maxSeconds is how far a timestamp may be after its parent's, or ahead of our clock, and still be believed.
	maxSeconds = 24 * 60 * 60
)

// polling decides when to poll. Only its atomic fields are shared with the subscription.
type polling struct {
	// onDemand says that blocks come whenever someone sends a transaction.
	onDemand bool
	last     chain.Header
	gaps     []time.Duration // between the latest blocks

	subscribed atomic.Bool
	missed     atomic.Int32 // blocks that polling has found since the last announcement
}

func (p *polling) noteBlock(h chain.Header) {
	if h.Skipped() {
		return
	}
	if h.Parent == p.last.Hash && h.Time >= p.last.Time && h.Time-p.last.Time < maxSeconds {
		seconds := min(h.Time-p.last.Time, uint64(maxPoll/time.Second))
		p.gaps = append(p.gaps[max(len(p.gaps)-15, 0):], time.Duration(seconds)*time.Second)
	}
	p.last = h
}

// missedOne notes a block that wasn't announced, and reports whether to subscribe afresh.
func (p *polling) missedOne() bool { return p.missed.Add(1)%maxMissed == 0 && p.subscribed.Load() }

// untilPoll is long just after a block, and short once the next is due. While
// announcements work, it leaves them time to come first.
func (p *polling) untilPoll(now time.Time) time.Duration {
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
