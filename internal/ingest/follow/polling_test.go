package follow

import (
	"bytes"
	"cmp"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
)

func TestPollsFollowTheBlockTime(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	for _, c := range []struct {
		name                 string
		gaps                 []uint64
		age, want            time.Duration
		subscribed, onDemand bool
		clock                uint64 // the last block's time, unless set
	}{
		{name: "nothing known", want: 250 * ms},
		{name: "12 s, just after a block", gaps: []uint64{12, 24, 12}, want: 12 * s},
		{name: "12 s, part of the way", gaps: []uint64{12}, age: 3 * s, want: 9 * s},
		{name: "12 s, due", gaps: []uint64{12}, age: 13 * s, want: s},
		{name: "12 s, their clock is ahead", gaps: []uint64{12}, age: -time.Hour, want: s},
		{name: "2 s", gaps: []uint64{2, 2}, age: 500 * ms, want: 1500 * ms},
		{name: "2 s, due", gaps: []uint64{2, 2}, age: 2 * s, want: 250 * ms},
		{name: "four a second", gaps: []uint64{0, 0, 0, 1}, want: 250 * ms},
		{name: "idle for an hour", gaps: []uint64{3600}, want: 12 * s},
		{name: "12 s, the last in milliseconds", gaps: []uint64{12, 1_700_000_000_000}, want: s, clock: 1_700_000_024},
		{name: "only a gap that can't be believed", gaps: []uint64{1_700_000_000}, want: 250 * ms},
		{name: "on demand", gaps: []uint64{3600}, onDemand: true, want: 250 * ms},
		{name: "announced, 12 s", gaps: []uint64{12}, age: 2 * s, subscribed: true, want: 12 * s},
		{name: "announced, overdue", gaps: []uint64{12}, age: 14 * s, subscribed: true, want: 6 * s},
		{name: "announced, four a second", gaps: []uint64{0, 1}, subscribed: true, want: s},
	} {
		p, h := &polling{onDemand: c.onDemand}, chain.Header{Time: 1_700_000_000}
		p.subscribed.Store(c.subscribed)
		for i, gap := range append([]uint64{0}, c.gaps...) {
			h = chain.Header{Ref: chain.Ref{Hash: common.Hash{byte(i + 2)}}, Parent: common.Hash{byte(i + 1)}, Time: h.Time + gap}
			p.noteBlock(h)
		}
		if got := p.untilPoll(time.Unix(int64(cmp.Or(c.clock, h.Time)), 0).Add(c.age)); got != c.want {
			t.Errorf("%s: waits %v, want %v", c.name, got, c.want)
		}
	}
}

func TestProgressGivesTheTimeLeft(t *testing.T) {
	var log bytes.Buffer
	p, began := progress{log: slog.New(slog.NewTextHandler(&log, nil))}, time.Now()
	p.at(began, 1, 10_000)
	p.at(began.Add(time.Second), 101, 10_000)
	p.at(began.Add(10*time.Second), 1001, 10_000)
	if strings.Count(log.String(), "\n") != 2 || !strings.Contains(log.String(), "at=1000 head=10000 blocks_per_second=100 time_left=1m30s") {
		t.Error(log.String())
	}
}
