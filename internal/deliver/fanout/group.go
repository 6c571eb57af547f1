package fanout

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

type set map[*Subscription]struct{}

// tooDeep bounds the number of groups, each of which reads a block for every new
// head. All finalities of this depth or more share one that never moves: its
// members wait there, and walk alone, in their clients' slots.
const tooDeep = 129

// group moves all the live subscriptions of one target together. It never waits
// for a socket and never reports an error: whoever cannot follow, for either
// reason, is handed back to its session and walks on alone.
type group struct {
	walk.Target
	hub     *Hub
	stop    chan struct{}
	members int // guarded by Hub.mu
	// markers fires when the passing of time calls for a progress marker.
	markers *time.Timer

	mu sync.Mutex
	// pos is where the live members stand. Only run changes it. It is a future
	// position while the group has nowhere to stand.
	pos chain.Position
	// Members stay in the index when they fall behind, so that leaving and
	// rejoining cost the same for a filter of any size.
	index        streams.Index[Subscription]
	unfiltered   set
	withProgress set // those that take progress markers
	waiting      set
	// needs counts the members by the derived data that they need.
	needs map[chain.Parts]int
	// settled says that pos was canonical when the group got there.
	settled bool
	// alarm is when markers will fire, in Unix nanoseconds; zero if it won't.
	alarm int64
}

func newGroup(h *Hub, target walk.Target) *group {
	g := &group{
		Target: target, hub: h, stop: make(chan struct{}), markers: time.NewTimer(time.Hour),
		unfiltered: set{}, withProgress: set{}, waiting: set{}, needs: map[chain.Parts]int{},
	}
	g.markers.Stop()
	return g
}

func (g *group) add(s *Subscription) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hub.states[s.state].Inc()
	if s.filter == nil {
		g.unfiltered[s] = struct{}{}
	} else {
		g.index.Add(s, s.filter)
	}
	if s.walker.WantsProgress {
		g.withProgress[s] = struct{}{}
	}
	g.needs[s.needs]++
}

func (g *group) remove(s *Subscription) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hub.states[s.state].Dec()
	s.state = closed
	for _, members := range []set{g.unfiltered, g.withProgress, g.waiting} {
		delete(members, s)
	}
	if s.filter != nil {
		g.index.Remove(s, s.filter)
	}
	if g.needs[s.needs]--; g.needs[s.needs] == 0 {
		delete(g.needs, s.needs)
	}
}

func (g *group) setState(s *Subscription, to state) {
	g.hub.states[s.state].Dec()
	g.hub.states[to].Inc()
	s.state = to
}

// admit takes over a subscription that has arrived as of view. It reports
// false if there is a newer view, which the group may have dealt with already.
func (g *group) admit(s *Subscription, view *journal.View) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case s.state == closed, g.join(s):
	case view != g.hub.router.Blocks.View():
		return false
	default:
		g.setState(s, waiting)
		g.waiting[s] = struct{}{}
	}
	return true
}

// join makes s live if it stands where the group does.
func (g *group) join(s *Subscription) bool {
	if s.walker.Position != g.pos || g.pos.IsFuture() {
		return false
	}
	delete(g.waiting, s)
	g.setState(s, live)
	g.expectMarker(s)
	s.dropWalker()
	return true
}

// handBack hands s, whose walker is up to date, back to its session.
func (g *group) handBack(s *Subscription) {
	g.setState(s, behind)
	s.session.enqueue(s, time.Time{})
}

// handBackLive hands back the live members that pick chooses.
func (g *group) handBackLive(pick func(*Subscription) bool) {
	visit := func(s *Subscription) {
		if s.state == live && pick(s) {
			s.walkerAt(g.pos)
			g.handBack(s)
		}
	}
	g.index.Each(visit)
	for s := range g.unfiltered {
		visit(s)
	}
}

func (g *group) run() {
	defer g.markers.Stop()
	for {
		view := g.advance()
		g.wakeWaiting()
		for idle := true; idle; {
			select {
			case <-g.stop:
				return
			case <-view.Changed():
				idle = false
			case <-g.markers.C:
				g.sendDueMarkers()
			}
		}
	}
}

// advance makes every move that there is, and returns the view with no more.
func (g *group) advance() *journal.View {
	if g.Finality.Depth == tooDeep {
		return g.hub.router.Blocks.View()
	}
	if g.pos.IsFuture() {
		return g.restart()
	}
	for {
		r, err := g.hub.router.Route(g.Target, g.pos)
		if err == nil && r.Move == nil {
			return r.View
		}
		select {
		case <-g.stop:
			return r.View
		default:
		}
		var d *walk.Delivery
		if err == nil {
			d, err = g.read(r)
		}
		switch {
		case errors.Is(err, walk.ErrStale):
		case err != nil:
			return g.restart()
		default:
			g.dispatch(d)
			g.hub.metrics.DeliveryTime.Observe(time.Since(r.View.At).Seconds())
		}
	}
}

func (g *group) read(r walk.Route) (*walk.Delivery, error) {
	if g.Finality.Depth > 0 {
		_ = g.hub.deepReads.Acquire(context.Background(), 1) // the wait is for a few other groups' reads
		defer g.hub.deepReads.Release(1)
	}
	return g.hub.router.Read(g.Stream, r)
}

// restart lets every live member find its own way, or its own error, and puts the group at its destination.
func (g *group) restart() (view *journal.View) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.handBackLive(func(*Subscription) bool { return true })
	g.pos, view = g.hub.router.Destination(g.Target)
	g.settled = true
	return view
}

// wakeWaiting wakes the waiting members that a new view has given something to do.
func (g *group) wakeWaiting() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for s := range g.waiting {
		if g.join(s) {
			continue
		}
		if r, err := g.hub.router.Route(s.walker.Target(), s.walker.Position); err != nil || r.Move != nil {
			delete(g.waiting, s)
			g.handBack(s)
		}
	}
}
