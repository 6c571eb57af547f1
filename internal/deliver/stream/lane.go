package stream

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams/match"
)

type set map[*Subscription]struct{}

// tooDeep bounds the number of lanes, each of which reads a block for every new
// head. All finalities of this depth or more share one that never moves: its
// members wait there, and walk alone, in their clients' turns.
const tooDeep = 129

// lane moves all the live subscriptions of one course together. It never waits
// for a socket and never reports an error: whoever cannot follow, for either
// reason, is handed back to its session and walks on alone.
type lane struct {
	course
	hub   *Hub
	stop  chan struct{}
	users int // guarded by Hub.mu
	// markers fires when the passing of time calls for a progress marker.
	markers *time.Timer

	mu sync.Mutex
	// pos is where the live members stand. Only run changes it. It is unborn
	// while the lane has nowhere to stand.
	pos chain.Position
	// Members stay in the index when they fall behind, so that leaving and
	// rejoining cost the same for a filter of any size.
	index      match.Index[Subscription]
	unfiltered set
	marked     set // those that take progress markers
	waiting    set
	// needPreimages counts the members that do.
	needPreimages int
	// settled says that pos was canonical when the lane got there.
	settled bool
	// alarm is when markers will fire, in Unix nanoseconds; zero if it won't.
	alarm int64
}

func newLane(h *Hub, c course) *lane {
	l := &lane{
		course: c, hub: h, stop: make(chan struct{}), markers: time.NewTimer(time.Hour),
		unfiltered: set{}, marked: set{}, waiting: set{},
	}
	l.markers.Stop()
	return l
}

func (l *lane) add(s *Subscription) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hub.states[s.state].Inc()
	if s.filter == nil {
		l.unfiltered[s] = struct{}{}
	} else {
		l.index.Add(s, s.filter)
	}
	if s.walker.WantsProgress {
		l.marked[s] = struct{}{}
	}
	if match.NeedsPreimages(s.filter) {
		l.needPreimages++
	}
}

func (l *lane) remove(s *Subscription) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hub.states[s.state].Dec()
	s.state = closed
	for _, members := range []set{l.unfiltered, l.marked, l.waiting} {
		delete(members, s)
	}
	if s.filter != nil {
		l.index.Remove(s, s.filter)
	}
	if match.NeedsPreimages(s.filter) {
		l.needPreimages--
	}
}

func (l *lane) setState(s *Subscription, to state) {
	l.hub.states[s.state].Dec()
	l.hub.states[to].Inc()
	s.state = to
}

// admit takes over a subscription that has arrived as of view. It reports
// false if there is a newer view, which the lane may have dealt with already.
func (l *lane) admit(s *Subscription, view *journal.View) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case s.state == closed, l.join(s):
	case view != l.hub.journal.View():
		return false
	default:
		l.setState(s, waiting)
		l.waiting[s] = struct{}{}
	}
	return true
}

// join makes s live if it stands where the lane does.
func (l *lane) join(s *Subscription) bool {
	if s.walker.Position != l.pos || isUnborn(l.pos) {
		return false
	}
	delete(l.waiting, s)
	l.setState(s, live)
	l.expectMarker(s)
	s.stepIn()
	return true
}

// dismiss hands s, whose walker is up to date, back to its session.
func (l *lane) dismiss(s *Subscription) {
	l.setState(s, behind)
	s.session.enqueue(s, time.Time{})
}

// scatter dismisses the live members that pick chooses.
func (l *lane) scatter(pick func(*Subscription) bool) {
	visit := func(s *Subscription) {
		if s.state == live && pick(s) {
			s.stepOut(l.pos)
			l.dismiss(s)
		}
	}
	l.index.Each(visit)
	for s := range l.unfiltered {
		visit(s)
	}
}

func (l *lane) run() {
	defer l.markers.Stop()
	for {
		view := l.arrive()
		l.review()
		for rest := true; rest; {
			select {
			case <-l.stop:
				return
			case <-view.Changed():
				rest = false
			case <-l.markers.C:
				l.sendDueMarkers()
			}
		}
	}
}

// arrive makes every move that there is, and returns the view with no more.
func (l *lane) arrive() *journal.View {
	if l.finality.Depth == tooDeep {
		return l.hub.journal.View()
	}
	if isUnborn(l.pos) {
		return l.restart()
	}
	for {
		r, err := l.hub.route(l.course, l.pos)
		if err == nil && r.move == nil {
			return r.view
		}
		select {
		case <-l.stop:
			return r.view
		default:
		}
		var x *crossing
		if err == nil {
			x, err = l.read(r)
		}
		switch {
		case errors.Is(err, errStale):
		case err != nil:
			return l.restart()
		default:
			l.dispatch(x)
			l.hub.metrics.DeliveryTime.Observe(time.Since(r.view.At).Seconds())
		}
	}
}

func (l *lane) read(r route) (*crossing, error) {
	if l.finality.Depth > 0 {
		_ = l.hub.deepReads.Take(context.Background()) // the wait is for a few other lanes' reads
		defer l.hub.deepReads.Give()
	}
	return l.hub.newCrossing(r.view, l.stream, *r.move, true)
}

// restart lets every live member find its own way, or its own error, and puts the lane at its target.
func (l *lane) restart() *journal.View {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scatter(func(*Subscription) bool { return true })
	v := l.hub.journal.Hold()
	defer l.hub.journal.Release()
	l.pos, l.settled = unborn(0), true
	if target, err := l.target(v); err == nil && !v.Empty {
		if pos, err := l.hub.endOfCanonical(v, max(target, v.Base().Number)); err == nil {
			l.pos = pos
		}
	}
	return v
}

// review wakes the waiting members that a new view has given something to do.
func (l *lane) review() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for s := range l.waiting {
		if l.join(s) {
			continue
		}
		if r, err := l.hub.route(s.walker.course(), s.walker.Position); err != nil || r.move != nil {
			delete(l.waiting, s)
			l.dismiss(s)
		}
	}
}
