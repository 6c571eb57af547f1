package fanout

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/journal"
)

type set map[*Subscription]struct{}

// tooDeep bounds the number of groups, each of which reads a block for every new
// head. All finalities of this depth or more share one that never moves: its
// members wait there, and walk alone, in their clients' turns.
const tooDeep = 129

// uncancelled is for the turns of work that can't be left half done. Waiting for one never fails.
var uncancelled = context.Background()

// group moves all the live subscriptions of one target together. It never waits
// for a socket and never reports an error: whoever cannot follow, for either
// reason or for what it costs, is handed back to its session and walks on alone.
type group struct {
	walk.Target
	hub     *Hub
	ctx     context.Context
	stop    context.CancelFunc
	members int // guarded by Hub.mu

	// mu is never held for long: see pause.
	mu    sync.Mutex
	steps int
	// pos is where the live members stand. Only run changes it. It is a future
	// position while the group has nowhere to stand.
	pos chain.Position
	// settled says that pos was canonical when the group got there.
	settled bool
	// moving says that the group is leaving pos, so that nobody may join it.
	moving bool
	// Members stay in the index when they fall behind, so that leaving and
	// rejoining cost the same for a filter of any size.
	index   *index
	markers schedule
	waiting set
	// These count the members by their socket, by their client, and by the derived data that they need.
	sessions map[*Session]int
	clients  map[*fair.Client]int
	needs    map[chain.Parts]int
}

func newGroup(h *Hub, target walk.Target) *group {
	ctx, stop := context.WithCancel(context.Background())
	return &group{
		Target: target, hub: h, ctx: ctx, stop: stop,
		index: newIndex(), markers: newSchedule(), waiting: set{},
		sessions: map[*Session]int{}, clients: map[*fair.Client]int{}, needs: map[chain.Parts]int{},
	}
}

func (g *group) run() {
	defer g.markers.alarm.Stop()
	var deletion <-chan struct{}
	if g.NamesLists {
		deletion = g.endDeleted()
	}
	for {
		view := g.advance()
		g.wakeWaiting(view)
		for idle := true; idle; {
			select {
			case <-g.ctx.Done():
				return
			case <-deletion:
				deletion = g.endDeleted()
			case <-view.Changed():
				idle = false
			case <-g.markers.alarm.C:
				g.sendDueMarkers(view.Changed())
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
		if err == nil && r.Move == nil || g.ctx.Err() != nil {
			return r.View
		}
		if err == nil {
			err = g.follow(r)
		}
		if err != nil && !errors.Is(err, walk.ErrStale) {
			return g.restart()
		}
	}
}

// follow makes a route's move.
func (g *group) follow(r walk.Route) error {
	if err := g.hub.router.AwaitLists(g.ctx, g.Target, r); err != nil {
		return err
	}
	turn := g.turn()
	defer turn.Release()
	d, err := g.hub.router.Read(g.Stream, r)
	if err != nil {
		return err
	}
	m := g.newMove(d, time.Now())
	m.turn = turn
	m.gather()
	m.write()
	m.finish()
	g.hub.metrics.DeliveryTime.Observe(time.Since(r.View.At).Seconds())
	return nil
}

// turn returns the turn that the group needs for a move, or nil. Clients choose how many groups
// there are below the head, so those work in the turns of a member: the one who would get one soonest.
func (g *group) turn() *fair.Turn {
	if g.Finality.Depth == 0 {
		return nil
	}
	g.mu.Lock()
	clients := slices.Collect(maps.Keys(g.clients))
	g.mu.Unlock()
	if len(clients) == 0 {
		return nil
	}
	cores := g.hub.router.Cores
	turn, _ := cores.Acquire(uncancelled, cores.Soonest(clients))
	return turn
}

// restart lets every live member find its own way, or its own error, and puts the group at its destination.
func (g *group) restart() (view *journal.View) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.moving = true; !g.pos.IsFuture() { // or else none is live
		g.handBackLive(nil, nil)
	}
	g.pos, view = g.hub.router.Destination(g.Target)
	g.settled, g.moving = true, false
	return view
}
