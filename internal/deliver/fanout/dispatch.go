package fanout

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/streams"
)

// task is a live subscription that a move has something for.
type task struct {
	sub *Subscription
	// candidates are the items that its keys were found in, a list for each key.
	candidates [][]int32
}

// tasks gathers a move's work by socket, so that each gets one write.
type tasks struct {
	bySub     map[*Subscription]*task
	bySession map[*Session]int
	sockets   [][]*task
}

func newTasks() *tasks {
	return &tasks{bySub: map[*Subscription]*task{}, bySession: map[*Session]int{}}
}

func (ts *tasks) add(s *Subscription, candidates []int32) {
	if s.state != live {
		return
	}
	t := ts.bySub[s]
	if t == nil {
		t = &task{sub: s}
		ts.bySub[s] = t
		i, ok := ts.bySession[s.session]
		if !ok {
			i = len(ts.sockets)
			ts.bySession[s.session], ts.sockets = i, append(ts.sockets, nil)
		}
		ts.sockets[i] = append(ts.sockets[i], t)
	}
	if len(candidates) > 0 {
		t.candidates = append(t.candidates, candidates)
	}
}

func (t *task) indexes() []int32 {
	if len(t.candidates) == 1 {
		return t.candidates[0]
	}
	indexes := slices.Concat(t.candidates...)
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// dispatch takes the live members through one move. Its cost follows the
// block's size and its matches, not the number of members.
func (g *group) dispatch(d *walk.Delivery) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for needs := range g.needs {
		if d.Lacks.Overlaps(needs) { // each meets the gap in its own walk
			g.handBackLive(func(s *Subscription) bool { return s.needs == needs })
		}
	}
	now, work := time.Now(), newTasks()
	if len(d.All) > 0 {
		for s := range g.unfiltered {
			work.add(s, d.All)
		}
		for key, indexes := range g.lookUp(d) {
			g.index.Find(key, func(s *Subscription) { work.add(s, indexes) })
		}
	}
	for s := range g.withProgress {
		if s.state == live {
			if s.walker.Markers.Moved = true; d.Settles && s.walker.MarkerDue(now) {
				work.add(s, nil)
			}
		}
	}
	g.deliver(d, work, now)
	g.pos, g.settled = d.To, d.Settles
	for s := range g.waiting {
		g.join(s)
	}
}

// lookUp returns the items' indexes by the keys that someone is indexed under.
// Going by key visits each subscriber of a common key once, not once an item.
func (g *group) lookUp(d *walk.Delivery) map[streams.Key][]int32 {
	if g.index.Empty() {
		return nil
	}
	found := map[streams.Key][]int32{}
	var index int32
	note := func(key streams.Key) {
		if !g.index.Has(key) {
			return
		}
		if indexes := found[key]; len(indexes) == 0 || indexes[len(indexes)-1] != index {
			found[key] = append(indexes, index)
		}
	}
	for _, index = range d.All {
		d.Items.Keys(index, note)
	}
	return found
}

// socketsPerWorker keeps small fan-outs on one goroutine, where waking
// another would cost more than it saves.
const socketsPerWorker = 256

func (g *group) deliver(d *walk.Delivery, work *tasks, now time.Time) {
	var next atomic.Int64
	write := func() {
		out := &outbox{Batch: walk.Batch{MaxItems: writeItems, MaxBytes: liveBytes}}
		for i := next.Add(1) - 1; i < int64(len(work.sockets)); i = next.Add(1) - 1 {
			g.writeSocket(d, work.sockets[i], out, now)
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, len(work.sockets)/socketsPerWorker) {
		helpers.Go(write)
	}
	write()
	helpers.Wait()
	for s := range g.withProgress {
		g.expectMarker(s)
	}
}

// liveWrites is the most that a socket gets of one move while the others wait.
// Whoever wants more, as with many subscriptions to everything, walks the rest alone.
const liveWrites = 4

// writeSocket gives one socket its part of a move, for as long as it keeps up.
func (g *group) writeSocket(d *walk.Delivery, work []*task, out *outbox, now time.Time) {
	session := work[0].sub.session
	ready, writes := session.sink.Ready(), 0
	var dropped []*Subscription
	for _, t := range work {
		w, done := t.sub.walkerAt(g.pos), false
		if ready {
			indexes := t.indexes()
			for ready && !done {
				done = w.Take(d, indexes, &out.Batch, now)
				if out.address(t.sub); !done {
					out.flush(session)
					writes++
					ready = writes < liveWrites && session.sink.Ready()
				}
			}
		}
		if done {
			t.sub.dropWalker()
		} else {
			dropped = append(dropped, t.sub)
		}
	}
	out.flush(session)
	for _, s := range dropped {
		g.handBack(s)
	}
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
