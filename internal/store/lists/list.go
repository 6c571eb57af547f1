package lists

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// List is a named set of addresses, as it is at each moment. It is safe for concurrent use.
type List struct {
	owner, name string
	id          uint64
	// contents is nil once the list is deleted.
	contents atomic.Pointer[contents]
	revision atomic.Uint64
}

// contents is replaced, not changed, though its sets change.
type contents struct {
	members *set
	removed []removals
}

// removals are the addresses that were removed in one period. They are forgotten together.
type removals struct {
	*set
	// until is the period's end, in Unix seconds.
	until uint64
}

// revisions numbers the changes of all lists, so that no two lists ever have the same revision.
var revisions atomic.Uint64

func (l *List) publish(c *contents) {
	l.contents.Store(c)
	l.revision.Store(revisions.Add(1))
}

// Owner returns whom it is stored under.
func (l *List) Owner() string { return l.owner }

// Name returns the name by which its owner knows it.
func (l *List) Name() string { return l.name }

// ID tells it from an earlier or a later list of that name, at every server.
func (l *List) ID() uint64 { return l.id }

// Revision is new after each change, before that is acknowledged.
func (l *List) Revision() uint64 { return l.revision.Load() }

// Deleted reports whether the list is gone. It then has no members.
func (l *List) Deleted() bool { return l.contents.Load() == nil }

// Has reports whether a is a member or, with lately, has been one within the time that blocks are retained.
func (l *List) Has(a common.Address, lately bool) bool {
	return l.holds(lately, func(s *set) bool { return s.has(a) })
}

// HasAny reports whether Has would be true of any of addresses, and is much quicker.
func (l *List) HasAny(addresses []common.Address, lately bool) bool {
	return l.holds(lately, func(s *set) bool { return s.hasAny(addresses) })
}

func (l *List) holds(lately bool, in func(*set) bool) bool {
	c := l.contents.Load()
	if member := c != nil && in(c.members); member || !lately {
		return member
	}
	c = l.contents.Load() // it may have been removed just now
	return c != nil && slices.ContainsFunc(c.removed, func(r removals) bool { return in(r.set) })
}

// Size returns the number of members.
func (l *List) Size() int { return l.usage().Addresses }

// After returns the first members above an address, or the very first if that is nil.
func (l *List) After(a *common.Address, limit int) []common.Address {
	if c := l.contents.Load(); c != nil {
		return c.members.after(a, limit)
	}
	return nil
}

func (l *List) usage() (u Usage) {
	if c := l.contents.Load(); c != nil {
		u.Lists, u.Addresses = 1, c.members.len()
		for _, r := range c.removed {
			u.Removed += r.len()
		}
	}
	return u
}

// periods is how many make up the time that blocks are retained. A walk back looks an address up in each.
const periods = 4

// withRemovals returns c with addresses among those that were removed at that time.
func (c *contents) withRemovals(addresses []common.Address, at uint64, retain time.Duration) *contents {
	period := uint64(retain/periods/time.Second) + 1
	until := (at + period - 1) / period * period
	i := slices.IndexFunc(c.removed, func(r removals) bool { return r.until == until })
	if i < 0 {
		c, i = &contents{c.members, append(slices.Clip(c.removed), removals{newSet(), until})}, len(c.removed)
	}
	c.removed[i].add(addresses)
	return c
}

// Usage is what some lists hold. Removed counts the addresses that are kept for walks back.
type Usage struct{ Lists, Addresses, Removed int }

// Plus adds two.
func (u Usage) Plus(other Usage) Usage {
	return Usage{u.Lists + other.Lists, u.Addresses + other.Addresses, u.Removed + other.Removed}
}

func (u Usage) negated() Usage { return Usage{-u.Lists, -u.Addresses, -u.Removed} }

// Bytes returns about the size of their snapshot.
func (u Usage) Bytes() int { return 256*u.Lists + common.AddressLength*(u.Addresses+u.Removed) }
