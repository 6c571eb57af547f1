// Package stream delivers the journal to subscribers. A subscriber is a
// position in the block tree, and delivery is a walk from there to a pointer:
// live push, a re-org, resuming, a slow socket and an HTTP poll are all that
// one walk. Subscribers who have arrived move on together in a lane; the rest
// walk alone. The package reads the journal but never writes it, and leaves
// the framing of messages to a Sink.
//
// Lock order: Hub.mu, lane.mu, Session.mu, then the Sink's and the journal's own.
package stream

import (
	"context"
	"runtime"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// Hub is one server's subscribers.
type Hub struct {
	journal  *journal.Journal
	caughtUp func(context.Context) error
	metrics  *metrics.Metrics
	states   [closed]prometheus.Gauge
	// turns bounds how many walk alone at once, which leaves a core to the lanes.
	turns Turns
	// deepReads does the same for the lanes below the head, which read from the disk.
	deepReads Turns

	running sync.WaitGroup
	mu      sync.Mutex
	lanes   map[course]*lane
}

// NewHub returns a hub that serves j. caughtUp waits until j holds all that
// its source does; a cursor's block is called unknown only after that.
func NewHub(j *journal.Journal, caughtUp func(context.Context) error, m *metrics.Metrics) *Hub {
	spare := max(1, runtime.GOMAXPROCS(0)-1)
	h := &Hub{
		journal: j, caughtUp: caughtUp, metrics: m,
		turns: NewTurns(spare), deepReads: NewTurns(spare),
		lanes: make(map[course]*lane),
	}
	for state, label := range [closed]string{behind: "catching_up", waiting: "waiting", live: "live"} {
		h.states[state] = m.Subscribers.WithLabelValues(label)
	}
	return h
}

// Wait waits for the hub's goroutines, which end once every Session is closed.
func (h *Hub) Wait() { h.running.Wait() }

// enter makes s a member of its lane, which starts with its first member.
func (h *Hub) enter(s *Subscription, c course) {
	c.finality.Depth = min(c.finality.Depth, tooDeep)
	h.mu.Lock()
	l := h.lanes[c]
	if l == nil {
		l = newLane(h, c)
		h.lanes[l.course] = l
		h.running.Go(l.run)
	}
	l.users++
	h.mu.Unlock()
	s.lane = l
	l.add(s)
}

// leave undoes enter. The lane stops with its last member.
func (h *Hub) leave(s *Subscription) {
	l := s.lane
	l.remove(s)
	h.mu.Lock()
	defer h.mu.Unlock()
	if l.users--; l.users == 0 {
		delete(h.lanes, l.course)
		close(l.stop)
	}
}

// Turns bounds how many walks read the journal at once. They are served in
// order of arrival. The nil value sets no bound.
type Turns chan struct{}

// NewTurns returns n turns.
func NewTurns(n int) Turns { return make(Turns, n) }

// Take waits for a turn.
func (t Turns) Take(ctx context.Context) error {
	if t == nil {
		return nil
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Give ends a turn.
func (t Turns) Give() {
	if t != nil {
		<-t
	}
}
