package fanout

import (
	"bytes"
	"time"

	"github.com/tidwall/btree"

	"github.com/ethpush/ethpush/internal/deliver/walk"
)

// schedule keeps a group's live members by what their next marker waits for, so that one
// costs nothing until it is due. Those who take one at every block are in the index instead.
type schedule struct {
	// forMove have had a marker for where they stand.
	forMove set
	// forEnd are to get one at the next end of a canonical block, as after removals.
	forEnd set
	// forTime have moved since their last. The first due comes first.
	forTime *btree.BTreeG[dueMarker]
	// alarm fires when that one is.
	alarm *time.Timer
}

// dueMarker has its time at hand, so that sorting reads few subscriptions.
type dueMarker struct {
	at  int64 // in Unix nanoseconds
	sub *Subscription
}

func (s *Subscription) nextMarker() dueMarker {
	return dueMarker{s.markers.Last + int64(s.progress), s}
}

func (a dueMarker) sooner(b dueMarker) bool {
	return a.at < b.at || a.at == b.at && bytes.Compare(a.sub.ID[:], b.sub.ID[:]) < 0
}

func newSchedule() schedule {
	alarm := time.NewTimer(time.Hour)
	alarm.Stop()
	return schedule{forMove: set{}, forEnd: set{}, forTime: btree.NewBTreeGOptions(dueMarker.sooner, btree.Options{NoLocks: true}), alarm: alarm}
}

// add takes a member whose markers may not change until it is removed.
func (sc *schedule) add(s *Subscription) {
	switch {
	case s.progress <= 0:
	case s.markers.Opening, s.markers.Matched:
		sc.forEnd[s] = struct{}{}
	case s.markers.Moved:
		sc.forTime.Set(s.nextMarker())
	default:
		sc.forMove[s] = struct{}{}
	}
}

func (sc *schedule) remove(s *Subscription) {
	if s.progress > 0 {
		delete(sc.forMove, s)
		delete(sc.forEnd, s)
		sc.forTime.Delete(s.nextMarker())
	}
}

// markerSlack lets markers that fall due at about the same time share a socket's write.
const markerSlack = 100 * time.Millisecond

func (sc *schedule) setAlarm() {
	if first, ok := sc.forTime.Min(); ok {
		sc.alarm.Reset(time.Until(time.Unix(0, first.at)) + markerSlack)
	}
}

// noteMove starts the wait for time, for the members that waited for a move. It needs mu, and pauses.
func (g *group) noteMove() {
	for s := range g.markers.forMove {
		s.markers.Moved = true
		g.markers.forTime.Set(s.nextMarker())
		delete(g.markers.forMove, s)
		g.pause()
	}
	g.markers.forMove = set{} // a map never shrinks. Nobody joins a group that is moving
}

// markersAtOnce is how many are sent before the group looks for a new block: a few milliseconds' worth.
const markersAtOnce = 500

// sendDueMarkers sends the markers that only time held back, until there is a new view.
func (g *group) sendDueMarkers(newView <-chan struct{}) {
	for began := time.Now(); !isClosed(newView); {
		m := g.newMove(walk.MarkerDelivery(g.Stream, g.pos), began)
		g.mu.Lock()
		g.markers.forTime.Scan(func(next dueMarker) bool {
			due := g.settled && len(m.tasks) < markersAtOnce && next.at <= m.now.UnixNano()
			if due {
				m.add(next.sub, nil)
			}
			return due
		})
		if len(m.tasks) == 0 {
			if g.settled { // or else the next move sets it
				g.markers.setAlarm()
			}
			g.mu.Unlock()
			return
		}
		g.mu.Unlock()
		m.write()
		g.mu.Lock()
		m.recordMarkers()
		m.handBackUndone()
		g.mu.Unlock()
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
