package fanout

import (
	"maps"
	"slices"
	"time"

	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

// stepsUnderLock is how many small steps are made before others may have the group's lock.
const stepsUnderLock = 256

// pause counts a small step of work that has mu, and now and then lets go of it for a moment.
func (g *group) pause() { g.pauseIn(nil) }

// pauseIn is pause for work that has a turn too.
func (g *group) pauseIn(turn *fair.Turn) {
	if g.steps++; g.steps%stepsUnderLock == 0 {
		g.yield(turn)
	}
}

func (g *group) yield(turn *fair.Turn) {
	g.mu.Unlock()
	defer g.mu.Lock()
	_ = turn.Yield(uncancelled)
}

// add takes s, which is behind, and stays so at least until add has returned.
func (g *group) add(s *Subscription, turn *fair.Turn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hub.count(s, 1)
	g.sessions[s.session]++
	g.clients[s.session.client]++
	g.needs[s.needs]++
	s.keys(func(key streams.Key) {
		g.index.add(key, s)
		g.pauseIn(turn)
	})
}

func (g *group) remove(s *Subscription, turn *fair.Turn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.markers.remove(s)
	delete(g.waiting, s)
	g.hub.count(s, -1)
	s.state = closed
	countOut(g.sessions, s.session)
	countOut(g.clients, s.session.client)
	countOut(g.needs, s.needs)
	s.keys(func(key streams.Key) {
		g.index.remove(key, s)
		g.pauseIn(turn)
	})
}

func countOut[K comparable](counts map[K]int, key K) {
	if counts[key]--; counts[key] == 0 {
		delete(counts, key)
	}
}

func (g *group) setState(s *Subscription, to state) {
	g.hub.count(s, -1)
	s.state = to
	g.hub.count(s, 1)
}

// admit takes over a subscription that has arrived as of view. It reports
// false if there is a newer view, or a deleted list, which the group may have dealt with already.
func (g *group) admit(s *Subscription, view *journal.View) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case s.state == closed:
	case s.namesDeletedList():
		return false
	case g.join(s):
		g.markers.setAlarm()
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
	if g.moving || s.walker.Position != g.pos || g.pos.IsFuture() {
		return false
	}
	delete(g.waiting, s)
	g.setState(s, live)
	s.walker, s.markers = nil, s.walker.Markers
	g.markers.add(s)
	return true
}

// handBack hands s back to its session, to walk on from where w stands.
func (g *group) handBack(s *Subscription, w *walk.Walker) {
	g.markers.remove(s)
	delete(g.waiting, s)
	g.setState(s, behind)
	s.walker = w
	s.session.enqueue(s, time.Time{})
}

// handBackLive hands back the live members that pick chooses, of the sessions that from does.
// Either may be nil, for all. It pauses, so the group must be moving.
func (g *group) handBackLive(from func(*Session) bool, pick func(*Subscription) bool) {
	for session := range g.sessions {
		if g.pause(); from != nil && !from(session) {
			continue
		}
		for _, s := range session.subscriptions() {
			if s.group == g && s.state == live && (pick == nil || pick(s)) {
				g.handBack(s, new(s.walkerAt(g.pos)))
			}
			g.pause()
		}
	}
}

// wakeWaiting lets the waiting members see whether view has given them something to do.
// That takes reads, so it is left to their own turns.
func (g *group) wakeWaiting(view *journal.View) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range slices.Collect(maps.Keys(g.waiting)) { // they may come back during a pause
		if g.pause(); s.state != waiting || g.join(s) {
			continue
		}
		if pos := s.walker.Position; !pos.IsFuture() || pos.Block.Number <= view.Head.Number {
			g.handBack(s, s.walker)
		}
	}
	g.markers.setAlarm()
}

// endDeleted hands back the members who name a list that has been deleted. It returns when to do so again.
func (g *group) endDeleted() (next <-chan struct{}) {
	next = g.hub.router.Lists.Deletion()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.moving = true
	g.handBackLive(nil, (*Subscription).namesDeletedList)
	g.moving = false
	for _, s := range slices.Collect(maps.Keys(g.waiting)) {
		if g.pause(); s.state != waiting {
			continue
		}
		if s.namesDeletedList() {
			g.handBack(s, s.walker)
		} else {
			g.join(s) // it may have come during a pause
		}
	}
	g.markers.setAlarm()
	return next
}
