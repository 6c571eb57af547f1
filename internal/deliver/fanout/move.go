package fanout

import (
	"slices"
	"time"

	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/streams"
)

// move takes a group's live members through one delivery. It gathers who may want anything of it, writes
// to their sockets without the group's lock, and then finishes by recording how far each has got.
// Its cost follows the block's size and its matches, not the number of members.
type move struct {
	*walk.Delivery
	group *group
	// turn is the group's, if it has one.
	turn *fair.Turn
	// began is when the group started on this work, and now is the time of its markers.
	began, now time.Time

	tasks    map[*Subscription]*task
	sockets  map[*Session]*socketTasks
	clients  map[*fair.Client]*clientTasks
	visits   int
	overflow bool // some client has too many
}

// task is a live subscription that a move may have something for.
type task struct {
	sub *Subscription
	// candidates are the items that its keys were found in, a list for each key.
	candidates []*walk.Matches
	// done says that it has made the whole move, after which it has those markers.
	done    bool
	markers walk.Markers
	// stopped is its walker if it has made a part.
	stopped *walk.Walker
}

// socketTasks are one socket's, which share a write.
type socketTasks struct {
	session *Session
	client  *clientTasks
	tasks   []*task
}

// clientTasks is what one client's tasks come to.
type clientTasks struct {
	visits, cost int
	// overflow says that it had more than the move would gather, so that all its members walk alone.
	overflow bool
}

func (g *group) newMove(d *walk.Delivery, began time.Time) *move {
	return &move{
		Delivery: d, group: g, began: began, now: time.Now(),
		tasks: map[*Subscription]*task{}, sockets: map[*Session]*socketTasks{}, clients: map[*fair.Client]*clientTasks{},
	}
}

// A visit is one member found under one key, and takes about 100 ns. A client may have
// as many as are then left of maxVisits, which is half of them if it is alone, and always fewVisits.
const (
	maxVisits = 400_000
	fewVisits = 64
)

// add gives a member some candidates, which may be nil. It reports false if its client has no more visits.
func (m *move) add(s *Subscription, candidates *walk.Matches) bool {
	client := m.clients[s.session.client]
	if client == nil {
		client = new(clientTasks)
		m.clients[s.session.client] = client
	}
	if m.visits++; client.visits >= max(fewVisits, maxVisits-m.visits) {
		client.overflow, m.overflow = true, true
		return false
	}
	if client.visits++; s.state != live {
		return true
	}
	t := m.tasks[s]
	if t == nil {
		t = &task{sub: s}
		m.tasks[s] = t
		socket := m.sockets[s.session]
		if socket == nil {
			socket = &socketTasks{session: s.session, client: client}
			m.sockets[s.session] = socket
		}
		socket.tasks = append(socket.tasks, t)
	}
	if candidates != nil {
		t.candidates = append(t.candidates, candidates)
	}
	return true
}

// gather finds the move's tasks.
func (m *move) gather() {
	g := m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	g.moving = true
	for needs := range g.needs {
		if m.Lacks.Overlaps(needs) { // each meets the gap in its own walk
			g.handBackLive(nil, func(s *Subscription) bool { return s.needs == needs })
		}
	}
	for s := range g.markers.forEnd {
		m.add(s, nil)
	}
	m.addAll(everyMove, nil)
	if len(m.All.Indexes) == 0 {
		return
	}
	m.addAll(everyItem, &m.All)
	if g.index.hasOtherThan(everyMove, everyItem) {
		m.lookUp()
	}
}

// addAll adds the members that have a key, and reports whether any was.
func (m *move) addAll(key streams.Key, candidates *walk.Matches) (added bool) {
	m.group.index.find(key, func(s *Subscription) bool {
		ok := m.add(s, candidates)
		added = added || ok
		return ok
	})
	return added
}

// lookUp looks the items' keys up. The members who have a key are visited when it is
// first seen, and share its list of items, so a common key doesn't cost members times items.
func (m *move) lookUp() {
	var (
		g           = m.group
		found       = map[streams.Key]*walk.Matches{}
		index       int32
		cost, since int
	)
	note := func(key streams.Key) {
		if !g.index.has(key) {
			return
		}
		switch items, seen := found[key]; {
		case !seen:
			items = new(walk.Matches)
			if items.Add(index, cost); m.addAll(key, items) {
				found[key] = items
			} else if len(found) < maxVisits {
				found[key] = nil
			}
		case items != nil && items.Indexes[len(items.Indexes)-1] != index:
			items.Add(index, cost)
		}
	}
	for _, index = range m.All.Indexes {
		cost = m.Items.Cost(index)
		m.Items.Keys(index, note)
		if since += cost; since >= walk.PauseEvery {
			since = 0
			g.yield(m.turn)
		}
	}
}

// taskCost is that of a task with no item.
const taskCost = 512

func (t *task) cost() int {
	cost := taskCost
	for _, items := range t.candidates {
		cost += items.Cost
	}
	return cost
}

func (t *task) indexes() []int32 {
	if len(t.candidates) == 1 {
		return t.candidates[0].Indexes
	}
	var indexes []int32
	for _, items := range t.candidates {
		indexes = append(indexes, items.Indexes...)
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// finish puts the group at the move's end, without those who didn't get there.
func (m *move) finish() {
	g := m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if m.overflow {
		g.handBackLive(func(s *Session) bool { return m.clients[s.client] != nil && m.clients[s.client].overflow }, nil)
	}
	m.handBackUndone()
	g.noteMove()
	m.recordMarkers()
	g.pos, g.settled, g.moving = m.To, m.Settles, false
	for s := range g.waiting {
		g.join(s)
		g.pause()
	}
}

// timePerCost is about what a byte takes to send.
const timePerCost = time.Nanosecond

// handBackUndone lets those who didn't get through walk alone, behind the clients who have less to do.
func (m *move) handBackUndone() {
	g := m.group
	for s, t := range m.tasks {
		if g.pause(); s.state != live || t.done {
			continue
		}
		if client := m.clients[s.session.client]; client.cost > 0 {
			g.hub.router.Cores.Charge(s.session.client, time.Duration(client.cost)*timePerCost)
			client.cost = 0
		}
		if t.stopped == nil {
			t.stopped = new(s.walkerAt(g.pos))
		}
		g.handBack(s, t.stopped)
	}
}

func (m *move) recordMarkers() {
	g := m.group
	for s, t := range m.tasks {
		if g.pause(); s.state == live && t.done && s.markers != t.markers {
			g.markers.remove(s)
			s.markers = t.markers
			g.markers.add(s)
		}
	}
}
