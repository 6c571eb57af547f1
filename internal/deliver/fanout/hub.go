// Package fanout delivers to subscriptions, whose positions are kept by their
// sockets. Those who have arrived move on together in a group; the rest walk
// alone. It leaves the framing of messages to a Sink.
//
// Lock order: Hub.mu, group.mu, Session.mu, then the Sink's and the journal's own.
package fanout

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/metrics"
)

// Hub is one server's subscriptions.
type Hub struct {
	router  *walk.Router
	metrics *metrics.Metrics
	states  [closed]prometheus.Gauge
	// deepReads bounds how many groups below the head read from the disk at once.
	deepReads *semaphore.Weighted

	running sync.WaitGroup
	mu      sync.Mutex
	groups  map[walk.Target]*group
}

// NewHub returns a hub in which so many groups below the head may read a block at once.
func NewHub(router *walk.Router, deepReads int, m *metrics.Metrics) *Hub {
	h := &Hub{router: router, metrics: m, deepReads: semaphore.NewWeighted(int64(deepReads)), groups: map[walk.Target]*group{}}
	for state, label := range [closed]string{behind: "catching_up", waiting: "waiting", live: "live"} {
		h.states[state] = m.Subscribers.WithLabelValues(label)
	}
	return h
}

// Wait waits for the hub's goroutines, which end once every Session is closed.
func (h *Hub) Wait() { h.running.Wait() }

// enter makes s a member of its group, which starts with its first member.
func (h *Hub) enter(s *Subscription, target walk.Target) {
	target.Finality.Depth = min(target.Finality.Depth, tooDeep)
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
	g.add(s)
}

// leave undoes enter. The group stops with its last member.
func (h *Hub) leave(s *Subscription) {
	g := s.group
	g.remove(s)
	h.mu.Lock()
	defer h.mu.Unlock()
	if g.members--; g.members == 0 {
		delete(h.groups, g.Target)
		close(g.stop)
	}
}
