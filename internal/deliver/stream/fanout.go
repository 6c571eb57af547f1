package stream

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams/match"
)

// delivery is a live subscription that a move has something for.
type delivery struct {
	sub *Subscription
	// candidates are the atoms that the index found for it, a list for each key.
	candidates [][]int32
}

// deliveries gathers a move's work by socket, so that each gets one write.
type deliveries struct {
	bySub     map[*Subscription]*delivery
	bySession map[*Session]int
	sockets   [][]*delivery
}

func newDeliveries() *deliveries {
	return &deliveries{bySub: map[*Subscription]*delivery{}, bySession: map[*Session]int{}}
}

func (ds *deliveries) add(s *Subscription, candidates []int32) {
	if s.state != live {
		return
	}
	d := ds.bySub[s]
	if d == nil {
		d = &delivery{sub: s}
		ds.bySub[s] = d
		i, ok := ds.bySession[s.session]
		if !ok {
			i = len(ds.sockets)
			ds.bySession[s.session], ds.sockets = i, append(ds.sockets, nil)
		}
		ds.sockets[i] = append(ds.sockets[i], d)
	}
	if len(candidates) > 0 {
		d.candidates = append(d.candidates, candidates)
	}
}

func (d *delivery) atoms() []int32 {
	if len(d.candidates) == 1 {
		return d.candidates[0]
	}
	atoms := slices.Concat(d.candidates...)
	slices.Sort(atoms)
	return slices.Compact(atoms)
}

// dispatch takes the live members through one move. Its cost follows the
// block's size and its matches, not the number of members.
func (l *lane) dispatch(x *crossing) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := x.changes; c != nil && (c.Missing() || c.Lacks.Overlaps(chain.Preimages) && l.needPreimages > 0) {
		l.scatter(func(s *Subscription) bool { return lacks(c, s.filter) })
	}
	now, work := time.Now(), newDeliveries()
	if len(x.all) > 0 {
		for s := range l.unfiltered {
			work.add(s, x.all)
		}
		for key, atoms := range l.lookUp(x) {
			l.index.Find(key, func(s *Subscription) { work.add(s, atoms) })
		}
	}
	for s := range l.marked {
		if s.state == live {
			if s.walker.Marks.Moved = true; x.settles && s.walker.markerDue(now) {
				work.add(s, nil)
			}
		}
	}
	l.deliver(x, work, now)
	l.pos, l.settled = x.to, x.settles
	for s := range l.waiting {
		l.join(s)
	}
}

// lookUp returns the page's atoms by the keys that someone is indexed under.
// Going by key visits each subscriber of a common key once, not once an atom.
func (l *lane) lookUp(x *crossing) map[match.Key][]int32 {
	if l.index.Empty() {
		return nil
	}
	found := map[match.Key][]int32{}
	var atom int32
	note := func(key match.Key) {
		if !l.index.Has(key) {
			return
		}
		if atoms := found[key]; len(atoms) == 0 || atoms[len(atoms)-1] != atom {
			found[key] = append(atoms, atom)
		}
	}
	for _, atom = range x.all {
		x.page.keys(atom, note)
	}
	return found
}

// socketsPerWorker keeps small fan-outs on one goroutine, where waking
// another would cost more than it saves.
const socketsPerWorker = 256

func (l *lane) deliver(x *crossing, work *deliveries, now time.Time) {
	var next atomic.Int64
	write := func() {
		out := newOutbox(nil, liveBytes)
		for i := next.Add(1) - 1; i < int64(len(work.sockets)); i = next.Add(1) - 1 {
			l.writeSocket(x, work.sockets[i], out, now)
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, len(work.sockets)/socketsPerWorker) {
		helpers.Go(write)
	}
	write()
	helpers.Wait()
	for s := range l.marked {
		l.expectMarker(s)
	}
}

// liveWrites is the most that a socket gets of one move while the others wait.
// Whoever wants more, as with many subscriptions to everything, walks the rest alone.
const liveWrites = 4

// writeSocket gives one socket its part of a move, for as long as it keeps up.
func (l *lane) writeSocket(x *crossing, work []*delivery, out *outbox, now time.Time) {
	out.session = work[0].sub.session
	ready, writes := out.session.sink.Ready(), 0
	var dropped []*Subscription
	for _, d := range work {
		w, done := d.sub.stepOut(l.pos), false
		if ready {
			atoms := d.atoms()
			for ready && !done {
				done = w.cross(x, atoms, &out.Batch, now)
				if out.claim(d.sub); !done {
					out.send()
					out.reset()
					writes++
					ready = writes < liveWrites && out.session.sink.Ready()
				}
			}
		}
		if done {
			d.sub.stepIn()
		} else {
			dropped = append(dropped, d.sub)
		}
	}
	out.send()
	out.reset()
	for _, s := range dropped {
		l.dismiss(s)
	}
}

// markerGrain lets markers that fall due at about the same time share one pass over the members.
const markerGrain = 100 * time.Millisecond

// expectMarker sets the alarm for a marker that only time is holding back.
func (l *lane) expectMarker(s *Subscription) {
	if s.state != live || !s.walker.WantsProgress || !s.walker.Marks.Moved {
		return
	}
	if due := s.walker.nextMarker(); l.alarm == 0 || due < l.alarm {
		l.alarm = due
		l.markers.Reset(max(time.Until(time.Unix(0, due)), 0) + markerGrain)
	}
}

func (l *lane) sendDueMarkers() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.alarm = 0; !l.settled {
		return // the next move sets the alarm again
	}
	now, work := time.Now(), newDeliveries()
	for s := range l.marked {
		if s.state == live && s.walker.markerDue(now) {
			work.add(s, nil)
		}
	}
	l.deliver(bareCrossing(l.stream, move{block: l.pos.Block, to: l.pos, settles: true, bare: true}), work, now)
}
