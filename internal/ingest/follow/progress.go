package follow

import (
	"log/slog"
	"time"
)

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
