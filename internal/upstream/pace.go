package upstream

import (
	"context"
	"maps"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// The calls a second of a client whom the node has just refused as too fast, and the fewest that it is left.
const (
	firstPace   = 256
	slowestPace = 4
	// paceDoubles is how long a pace takes to double while the node refuses nothing.
	paceDoubles = 10 * time.Second
)

// paces slows a client's calls of a method down by the refusals that they get. So a client who uses a
// node's allowance up comes to leave some for the others. It is safe for concurrent use.
type paces struct {
	mu       sync.Mutex
	byDemand map[demand]*pace
	pruned   time.Time
}

type pace struct {
	limiter   *rate.Limiter
	lowered   float64 // the calls a second at loweredAt
	loweredAt time.Time
}

func (p *pace) now() float64 {
	return p.lowered * math.Exp2(time.Since(p.loweredAt).Seconds()/paceDoubles.Seconds())
}

func (p *pace) lapsed() bool { return p == nil || p.now() > 4*firstPace }

// lower halves a pace. The refusals of one second count once, since nodes count calls by the second.
func (ps *paces) lower(d demand) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if time.Since(ps.pruned) > paceDoubles {
		ps.pruned = time.Now()
		maps.DeleteFunc(ps.byDemand, func(_ demand, p *pace) bool { return p.lapsed() })
	}
	switch p := ps.byDemand[d]; {
	case p.lapsed():
		ps.byDemand[d] = &pace{rate.NewLimiter(firstPace, 1), firstPace, time.Now()}
	case time.Since(p.loweredAt) >= time.Second:
		p.lowered, p.loweredAt = max(p.now()/2, slowestPace), time.Now()
	}
}

// wait waits for the next turn. It fails at once if that would take longer than most.
func (ps *paces) wait(ctx context.Context, d demand, most time.Duration) error {
	ps.mu.Lock()
	p := ps.byDemand[d]
	if p.lapsed() {
		ps.mu.Unlock()
		return nil
	}
	p.limiter.SetLimit(rate.Limit(p.now()))
	ps.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, most)
	defer cancel()
	return p.limiter.Wait(ctx)
}
