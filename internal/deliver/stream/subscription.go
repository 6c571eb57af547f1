package stream

import (
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams/match"
)

// state says who moves a subscription.
type state uint8

const (
	behind  state = iota // its session walks it
	waiting              // nobody: it has arrived, but not where its lane is
	live                 // its lane moves it
	closed
)

// Subscription is a subscriber on a socket. A server holds a million of them,
// nearly all live, so it keeps only what its lane doesn't know: 64 bytes.
type Subscription struct {
	ID      ID
	filter  match.Filter
	session *Session
	lane    *lane
	// walker belongs to whoever moves the subscription. While that is the lane
	// it is nil, unless it has progress markers to keep track of.
	walker *Walker
	// Entries is the number of list entries in the filter.
	Entries int32
	form    match.Form
	state   state // guarded by lane.mu
}

// pause separates a subscription's reply from its first notification, which
// web3.js loses if it comes within about 5 ms.
const pause = 20 * time.Millisecond

// Begin starts the notifications.
func (s *Subscription) Begin() { s.session.enqueue(s, time.Now().Add(pause)) }

// stepOut returns the walker of a live subscription, whose lane stands at pos.
func (s *Subscription) stepOut(pos chain.Position) *Walker {
	if s.walker == nil {
		s.walker = &Walker{Request: match.Request{Stream: s.lane.stream, Finality: s.lane.finality, Filter: s.filter, Form: s.form}}
	}
	s.walker.Position = pos
	return s.walker
}

// stepIn lets go of a walker that stands where the lane does.
func (s *Subscription) stepIn() {
	if !s.walker.WantsProgress {
		s.walker = nil
	}
}
