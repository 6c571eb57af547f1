package fanout

import (
	"context"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// Watch lets a consumer that has no socket wait in a group, where a block that has nothing for it costs it nothing.
// To the group it is a subscription whose socket is never ready, and which is so handed back before any item.
type Watch struct{ sub *Subscription }

type neverReady struct{ Sink }

func (neverReady) Ready() bool { return false }

// NewWatch returns a watch for a walker's request. It must be closed, though not during a Wait.
func (h *Hub) NewWatch(w *walk.Walker, client *fair.Client) Watch {
	session := &Session{hub: h, sink: neverReady{}, client: client, woken: make(chan struct{}, 1)}
	return Watch{session.Add(w)}
}

// Wait takes a walker that has arrived in a view, and returns once there may be something
// ahead of it, or ctx has ended. By then it has moved over the blocks that had nothing.
func (x Watch) Wait(ctx context.Context, w *walk.Walker, arrived *journal.View) {
	s := x.sub
	if s.walker = new(*w); !s.group.admit(s, arrived) {
		return
	}
	stop := context.AfterFunc(ctx, x.handBack)
	<-s.session.woken
	stop()
	w.Position, w.Markers = s.walker.Position, s.walker.Markers
}

// handBack ends a Wait, if there is one. That is harmless at any time.
func (x Watch) handBack() {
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

// Position returns where a Wait has taken its walker so far, if it has taken it anywhere. It may be called at any time.
func (x Watch) Position() (_ chain.Position, ok bool) {
	g := x.sub.group
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.pos, x.sub.state == live
}

// Close takes the watch out of its group.
func (x Watch) Close() { x.sub.session.Close() }
