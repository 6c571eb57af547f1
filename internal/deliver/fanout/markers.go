package fanout

import (
	"time"

	"github.com/ethpush/ethpush/internal/deliver/walk"
)

// markerSlack lets markers that fall due at about the same time share one pass over the members.
const markerSlack = 100 * time.Millisecond

// expectMarker sets the alarm for a marker that only time is holding back.
func (g *group) expectMarker(s *Subscription) {
	if s.state != live || !s.walker.WantsProgress || !s.walker.Markers.Moved {
		return
	}
	if due := s.walker.NextMarker(); g.alarm == 0 || due < g.alarm {
		g.alarm = due
		g.markers.Reset(max(time.Until(time.Unix(0, due)), 0) + markerSlack)
	}
}

func (g *group) sendDueMarkers() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.alarm = 0; !g.settled {
		return // the next move sets the alarm again
	}
	now, work := time.Now(), newTasks()
	for s := range g.withProgress {
		if s.state == live && s.walker.MarkerDue(now) {
			work.add(s, nil)
		}
	}
	g.deliver(walk.MarkerDelivery(g.Stream, g.pos), work, now)
}
