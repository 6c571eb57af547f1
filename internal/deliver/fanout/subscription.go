package fanout

import (
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/streams"
)

// state says who moves a subscription.
type state uint8

const (
	behind  state = iota // its session walks it
	waiting              // nobody: it has arrived, but not where its group is
	live                 // its group moves it
	closed
)

// Subscription is a subscriber on a socket. A server holds a million of them,
// nearly all live, so it keeps only what its group doesn't know: 64 bytes.
type Subscription struct {
	ID      deliver.ID
	filter  streams.AnyFilter
	session *Session
	group   *group
	// walker belongs to whoever moves the subscription. While that is the group
	// it is nil, unless it has progress markers to keep track of.
	walker *walk.Walker
	// Entries is the number of list entries in the filter.
	Entries int32
	needs   chain.Parts
	form    streams.Form
	state   state // guarded by group.mu
}

func (s *Subscription) recipient() Recipient { return Recipient{s.ID, s.form.Has(streams.Array)} }

// startDelay separates a subscription's reply from its first notification, which
// web3.js loses if it comes within about 5 ms.
const startDelay = 20 * time.Millisecond

// Begin starts the notifications.
func (s *Subscription) Begin() { s.session.enqueue(s, time.Now().Add(startDelay)) }

// walkerAt returns the walker of a live subscription, whose group stands at pos.
func (s *Subscription) walkerAt(pos chain.Position) *walk.Walker {
	if s.walker == nil {
		s.walker = &walk.Walker{Request: streams.Request{Stream: s.group.Stream, Finality: s.group.Finality, Filter: s.filter, Needs: s.needs, Form: s.form}}
	}
	s.walker.Position = pos
	return s.walker
}

// dropWalker lets go of a walker that stands where the group does.
func (s *Subscription) dropWalker() {
	if !s.walker.WantsProgress {
		s.walker = nil
	}
}
