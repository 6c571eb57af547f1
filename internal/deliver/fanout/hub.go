// Package fanout delivers to subscriptions, whose positions are kept by their
// sockets. Those who have arrived move on together in a group; the rest walk
// alone. It leaves the framing of messages to a Sink. Other consumers wait in the same groups, by a Watch.
//
// Lock order: Hub.mu, group.mu, Session.mu, then the Sink's and the journal's own. Nobody waits for a turn with one held.
package fanout

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/metrics"
)

// Hub is one server's subscriptions.
type Hub struct {
	router  *walk.Router
	metrics *metrics.Metrics
	states  [closed]prometheus.Gauge

	running sync.WaitGroup
	mu      sync.Mutex
	groups  map[walk.Target]*group
}

// NewHub returns a hub with no subscriptions.
func NewHub(router *walk.Router, m *metrics.Metrics) *Hub {
	h := &Hub{router: router, metrics: m, groups: map[walk.Target]*group{}}
	for state, label := range [closed]string{behind: "catching_up", waiting: "waiting", live: "live"} {
		h.states[state] = m.Subscribers.WithLabelValues(label)
	}
	return h
}

// count adds n to the gauge of the state that s is in.
func (h *Hub) count(s *Subscription, n float64) {
	if s.session.woken == nil {
		h.states[s.state].Add(n)
	}
}

// Wait waits for the hub's goroutines, which end once every Session is closed.
func (h *Hub) Wait() { h.running.Wait() }

// enter makes s a member of its group, which starts with its first member.
func (h *Hub) enter(s *Subscription, target walk.Target) {
	if target.Finality.Depth > tooDeep || target.ToBlock != nil { // a group that moves would take it past that block
		target.Finality.Depth, target.ToBlock = tooDeep, nil
	}
	h.mu.Lock()
	g := h.groups[target]
	if g == nil {
		g = newGroup(h, target)
		h.groups[target] = g
		h.running.Go(g.run)
	}
	g.members++
	h.mu.Unlock()
	s.group = g
	turn := h.turnToIndex(s)
	defer turn.Release()
	g.add(s, turn)
}

// fewEntries is how many are put into an index, or taken out, in about the time that asking for a turn takes.
const fewEntries = 32

func (h *Hub) turnToIndex(s *Subscription) (turn *fair.Turn) {
	if fewEntries < s.Entries && s.Entries <= mostIndexed {
		turn, _ = h.router.Cores.Acquire(uncancelled, s.session.client)
	}
	return turn
}

// leave undoes enter. The group stops with its last member.
func (h *Hub) leave(s *Subscription) {
	g := s.group
	turn := h.turnToIndex(s)
	g.remove(s, turn)
	turn.Release()
	h.mu.Lock()
	defer h.mu.Unlock()
	if g.members--; g.members == 0 {
		delete(h.groups, g.Target)
		g.stop()
	}
}
