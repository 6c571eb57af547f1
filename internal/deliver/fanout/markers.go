package fanout

import (
	"bytes"
	"cmp"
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
	forTime *btree.BTreeG[*Subscription]
	// alarm fires when that one is.
	alarm *time.Timer
}

func (s *Subscription) markerDue() int64 { return s.markers.Last + int64(s.progress) }

func newSchedule() schedule {
	sooner := func(a, b *Subscription) bool {
		return cmp.Or(cmp.Compare(a.markerDue(), b.markerDue()), bytes.Compare(a.ID[:], b.ID[:])) < 0
	}
	alarm := time.NewTimer(time.Hour)
	alarm.Stop()
	return schedule{forMove: set{}, forEnd: set{}, forTime: btree.NewBTreeGOptions(sooner, btree.Options{NoLocks: true}), alarm: alarm}
}

// add takes a member whose markers may not change until it is removed.
func (sc *schedule) add(s *Subscription) {
	switch {
	case s.progress <= 0:
	case s.markers.Opening, s.markers.Matched:
		sc.forEnd[s] = struct{}{}
	case s.markers.Moved:
		sc.forTime.Set(s)
	default:
		sc.forMove[s] = struct{}{}
	}
}

func (sc *schedule) remove(s *Subscription) {
	if s.progress > 0 {
		delete(sc.forMove, s)
		delete(sc.forEnd, s)
		sc.forTime.Delete(s)
	}
}

// markerSlack lets markers that fall due at about the same time share a socket's write.
const markerSlack = 100 * time.Millisecond

func (sc *schedule) setAlarm() {
	if first, ok := sc.forTime.Min(); ok {
		sc.alarm.Reset(time.Until(time.Unix(0, first.markerDue())) + markerSlack)
	}
}

// noteMove starts the wait for time, for the members that waited for a move. It needs mu, and pauses.
func (g *group) noteMove() {
	for s := range g.markers.forMove {
		s.markers.Moved = true
		g.markers.forTime.Set(s)
		delete(g.markers.forMove, s)
		g.pause()
	}
	g.markers.forMove = set{} // a map never shrinks
}

// markersAtOnce is how many are sent before the group looks for a new block: a few milliseconds' worth.
const markersAtOnce = 500

// sendDueMarkers sends the markers that only time held back, until there is a new view.
func (g *group) sendDueMarkers(newView <-chan struct{}) {
	for began := time.Now(); !isClosed(newView); {
		m := g.newMove(walk.MarkerDelivery(g.Stream, g.pos), began)
		g.mu.Lock()
		g.markers.forTime.Scan(func(s *Subscription) bool {
			due := g.settled && len(m.tasks) < markersAtOnce && s.markerDue() <= m.now.UnixNano()
			if due {
				m.add(s, nil)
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
