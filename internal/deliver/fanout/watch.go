package fanout

import (
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// Watch lets a consumer that has no socket wait in a group, where a block that has nothing for it costs it nothing.
// To the group it is a subscription whose socket is never ready, and which is so handed back before any item.
type Watch struct {
	sub    *Subscription
	walker *walk.Walker
}

type neverReady struct{ Sink }

func (neverReady) Ready() bool { return false }

// NewWatch returns a watch for a walker. It must be closed, though not while it waits.
// woken is called at the end of each wait, under the group's lock, and so may not block.
func (h *Hub) NewWatch(w *walk.Walker, client *fair.Client, woken func()) Watch {
	session := &Session{hub: h, sink: neverReady{}, client: client, woken: func(moved *walk.Walker) {
		w.Position, w.Markers = moved.Position, moved.Markers
		woken()
	}}
	return Watch{session.Add(w), w}
}

// Begin starts a wait for a walker that has arrived in a view, unless that is out of date already. The wait ends once
// there may be something ahead. Until then the walker is the watch's, which moves it over the blocks that have nothing.
func (x Watch) Begin(arrived *journal.View) (waiting bool) {
	x.sub.walker = new(*x.walker)
	return x.sub.group.admit(x.sub, arrived)
}

// Wake ends a wait, if there is one. That is harmless at any time.
func (x Watch) Wake() {
	s, g := x.sub, x.sub.group
	g.mu.Lock()
	defer g.mu.Unlock()
	switch s.state {
	case live:
		g.handBack(s, new(s.walkerAt(g.pos)))
	case waiting:
		g.handBack(s, s.walker)
	}
}

// Position returns where a wait has taken its walker so far, if it has taken it anywhere. It may be called at any time.
func (x Watch) Position() (_ chain.Position, ok bool) {
	g := x.sub.group
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.pos, x.sub.state == live
}

// Close takes the watch out of its group.
func (x Watch) Close() { x.sub.session.Close() }
