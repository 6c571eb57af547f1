package fanout

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
)

// The budgets of a move's writes. Whoever is past one walks the rest alone.
const (
	// socketCost is the most that one socket's tasks may cost: a few full blocks.
	socketCost = 4 << 20
	// socketWrites is the most writes that one socket gets.
	socketWrites = 4
	// groupTime is how long the group writes without asking. After that it goes on only
	// in its clients' turns, if they are free, and until there is another move to make.
	groupTime = 20 * time.Millisecond
)

// socketsPerWorker keeps small fan-outs on one goroutine, where waking
// another would cost more than it saves.
const socketsPerWorker = 256

// write does the tasks that its budgets allow. The client whose tasks cost least comes first, so none waits for a costlier one.
func (m *move) write() {
	sockets := slices.Collect(maps.Values(m.sockets))
	for _, socket := range sockets {
		for _, t := range socket.tasks {
			socket.client.cost += t.cost()
		}
	}
	sockets = slices.DeleteFunc(sockets, func(s *socketTasks) bool { return s.client.overflow })
	slices.SortFunc(sockets, func(a, b *socketTasks) int { return cmp.Compare(a.client.cost, b.client.cost) })
	var next atomic.Int64
	work := func(turn *fair.Turn) {
		out := &outbox{Batch: walk.Batch{MaxItems: writeItems, MaxBytes: liveBytes}}
		for i := next.Load(); i < int64(len(sockets)); i = next.Load() {
			if time.Since(m.began) >= groupTime {
				turn.Release()
				if turn = m.extraTurn(sockets[i].session.client); turn == nil {
					break
				}
			}
			if next.CompareAndSwap(i, i+1) {
				m.writeSocket(sockets[i], out)
			}
		}
		turn.Release()
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, len(sockets)/socketsPerWorker) {
		helpers.Go(func() { work(nil) })
	}
	work(m.turn)
	helpers.Wait()
}

// extraTurn returns a turn of the client's, unless taking it would hold anybody up.
func (m *move) extraTurn(client *fair.Client) *fair.Turn {
	router := m.group.hub.router
	if r, err := router.Route(m.group.Target, m.To); err != nil || r.Move != nil {
		return nil
	}
	return router.Cores.TryAcquire(client)
}

// writeSocket gives one socket its part of the move, for as long as it keeps up.
func (m *move) writeSocket(socket *socketTasks, out *outbox) {
	session := socket.session
	session.mu.Lock() // nothing may be sent after Remove
	defer session.mu.Unlock()
	out.Receiver = session.sink
	ready, writes, budget := session.sink.Ready(), 0, socketCost
	for _, t := range socket.tasks {
		if !ready || !session.has(t.sub) {
			continue
		}
		w := t.sub.walkerAt(m.group.pos)
		matches, ok := m.match(&w, t, &budget)
		for ok && ready && !t.done {
			t.done = w.Take(m.Delivery, matches, &out.Batch, m.now)
			if out.address(t.sub); !t.done {
				out.flush(session)
				writes++
				ready = writes < socketWrites && session.sink.Ready()
			}
		}
		if t.markers = w.Markers; !t.done {
			t.stopped = new(w)
		}
	}
	out.flush(session)
}

// match returns a task's matches, if finding and sending them is within budget, and takes their cost from it.
func (m *move) match(w *walk.Walker, t *task, budget *int) (indexes []int32, ok bool) {
	matches, known := m.Known(&w.Request)
	cost := matches.Cost
	if !known {
		cost = w.MatchCost(t.cost())
	}
	if cost > *budget {
		return nil, false
	}
	if *budget -= cost; !known {
		var err error
		if matches, err = m.Match(&w.Request, t.indexes(), nil); err != nil {
			return nil, false // it meets the error in its own walk
		}
	}
	return matches.Indexes, true
}

// outbox is one write to a socket, in the making.
type outbox struct {
	walk.Batch
	to []Recipient
}

// address gives sub the results that were added since the last call.
func (o *outbox) address(sub *Subscription) {
	for len(o.to) < len(o.Results) {
		o.to = append(o.to, sub.recipient())
	}
}

func (o *outbox) flush(s *Session) {
	s.send(o.to, o.Results)
	o.Reset()
	o.to = o.to[:0]
}
