package lists

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// State is every owner's lists, in memory. Anyone may read it while one goroutine changes it.
type State struct {
	retain time.Duration

	mu      sync.RWMutex
	version Version
	owners  map[string]*owned
	total   Usage
	// deletion is closed, and replaced, when a list has been deleted.
	deletion chan struct{}
}

// owned is one owner's lists.
type owned struct {
	byName map[string]*List
	usage  Usage
}

func newState(retain time.Duration) *State {
	return &State{retain: retain, owners: map[string]*owned{}, deletion: make(chan struct{})}
}

// Version returns that of the last record that was applied in full.
func (s *State) Version() Version {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.version
}

func (s *State) setVersion(v Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = v
}

// find returns the list of the first of owners that has one of that name, or nil.
func (s *State) find(name string, owners ...string) *List {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, owner := range owners {
		if o := s.owners[owner]; o != nil && o.byName[name] != nil {
			return o.byName[name]
		}
	}
	return nil
}

func (s *State) all() (all []*List) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, o := range s.owners {
		all = slices.AppendSeq(all, maps.Values(o.byName))
	}
	return all
}

// usage returns what some owners hold, and what all do.
func (s *State) usage(owners ...string) (own, total Usage) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, owner := range owners {
		if o := s.owners[owner]; o != nil {
			own = own.Plus(o.usage)
		}
	}
	return own, s.total
}

// Total returns what all the lists hold.
func (s *State) Total() Usage {
	_, total := s.usage()
	return total
}

// Apply makes a record's change.
func (s *State) Apply(r *Record) {
	l := s.find(r.Name, r.Owner)
	if l == nil && r.Op == Add {
		l = &List{owner: r.Owner, name: r.Name, id: r.ID}
		s.change(l, func(*contents) *contents { return &contents{members: newSet()} })
	}
	if l != nil {
		s.edit(l, r)
	}
	if len(r.Version) > 0 {
		s.setVersion(r.Version)
	}
}

func (s *State) edit(l *List, r *Record) {
	if r.Op == Remove || r.Op == wasRemoved { // first, so that no walk back finds an address in neither place
		s.change(l, func(c *contents) *contents { return c.withRemovals(r.Addresses, r.Time, s.retain) })
	}
	s.change(l, func(c *contents) *contents {
		switch r.Op {
		case Add:
			c.members.add(r.Addresses)
		case Remove:
			c.members.remove(r.Addresses)
		case Delete:
			return nil
		}
		return c
	})
}

// change gives a list the contents that edit returns, which is nil to delete it, and keeps the books.
func (s *State) change(l *List, edit func(*contents) *contents) {
	before := l.usage()
	l.publish(edit(l.contents.Load()))
	more := l.usage().Plus(before.negated())

	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.owners[l.owner]
	if o == nil {
		o = &owned{byName: map[string]*List{}}
		s.owners[l.owner] = o
	}
	o.byName[l.name], o.usage, s.total = l, o.usage.Plus(more), s.total.Plus(more)
	if !l.Deleted() {
		return
	}
	if delete(o.byName, l.name); len(o.byName) == 0 {
		delete(s.owners, l.owner)
	}
	close(s.deletion)
	s.deletion = make(chan struct{})
}

// forget drops the removed addresses that no retained block can need.
func (s *State) forget(now time.Time) {
	old := func(r removals) bool { return now.Sub(time.Unix(int64(r.until), 0)) > s.retain }
	for _, l := range s.all() {
		if slices.ContainsFunc(l.contents.Load().removed, old) {
			s.change(l, func(c *contents) *contents {
				return &contents{c.members, slices.DeleteFunc(slices.Clone(c.removed), old)}
			})
		}
	}
}

// become takes another state's contents. A list that is in both stays the same List, so its subscribers go on.
func (s *State) become(other *State) {
	for _, l := range s.all() {
		if theirs := other.find(l.name, l.owner); theirs == nil || theirs.id != l.id {
			s.change(l, func(*contents) *contents { return nil })
		}
	}
	for _, theirs := range other.all() {
		l := s.find(theirs.name, theirs.owner)
		if l == nil {
			l = &List{owner: theirs.owner, name: theirs.name, id: theirs.id}
		}
		s.change(l, func(*contents) *contents { return theirs.contents.Load() })
	}
	s.setVersion(other.Version())
}

// snapshotPiece is the most addresses in one of a snapshot's records: 200 KB.
const snapshotPiece = 10_000

// snapshot returns records that make this state out of an empty one. It has the present lists and version, but reads their
// addresses as it goes. So if edits go on meanwhile, it is right only once those have been applied after it.
func (s *State) snapshot() iter.Seq[*Record] {
	version, all := s.Version(), s.all()
	return func(yield func(*Record) bool) {
		ok := yield(&Record{Op: begin, Version: version})
		for _, l := range all {
			write := func(op Op, at uint64, addresses []common.Address) {
				ok = ok && yield(&Record{Op: op, Owner: l.owner, Name: l.name, ID: l.id, Time: at, Addresses: addresses})
			}
			writeAll := func(op Op, at uint64, from *set) {
				for piece := from.after(nil, snapshotPiece); ok && len(piece) > 0; piece = from.after(&piece[len(piece)-1], snapshotPiece) {
					write(op, at, piece)
				}
			}
			write(Add, 0, nil) // it may be empty
			if c := l.contents.Load(); c != nil {
				writeAll(Add, 0, c.members)
				for _, r := range c.removed {
					writeAll(wasRemoved, r.until, r.set)
				}
			}
		}
	}
}
