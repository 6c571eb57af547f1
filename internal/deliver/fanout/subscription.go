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
// nearly all live, so it keeps only what its group doesn't know: 96 bytes.
type Subscription struct {
	ID         deliver.ID
	filter     streams.AnyFilter
	filterHash uint64
	session    *Session
	group      *group
	// walker belongs to whoever moves the subscription, and is nil while that is the group.
	walker *walk.Walker
	// markers stands in for the walker's meanwhile. The group changes it only under its lock.
	markers  walk.Markers
	progress time.Duration // or noProgress
	// Entries is the number of entries in the filter's arrays.
	Entries int32
	needs   chain.Parts
	form    streams.Form
	state   state // guarded by group.mu
}

const noProgress = -1

func newSubscription(session *Session, w *walk.Walker) *Subscription {
	s := &Subscription{
		ID: deliver.NewID(), session: session, walker: w,
		filter: w.Filter, filterHash: w.FilterHash, progress: noProgress, Entries: w.Entries, needs: w.Needs, form: w.Form,
	}
	if w.WantsProgress {
		s.progress = w.Progress
	}
	if len(w.Lists) > 0 {
		s.filter = &filterWithLists{w.Filter, w.Lists}
	}
	return s
}

// filterWithLists spares the subscriptions that name no list a field for them.
type filterWithLists struct {
	streams.AnyFilter
	lists streams.Lists
}

func (s *Subscription) filterAndLists() (streams.AnyFilter, streams.Lists) {
	if f, ok := s.filter.(*filterWithLists); ok {
		return f.AnyFilter, f.lists
	}
	return s.filter, nil
}

func (s *Subscription) namesDeletedList() bool {
	_, lists := s.filterAndLists()
	return lists.Check() != nil
}

// walkerAt returns the walker of a live subscription, whose group stands at pos.
func (s *Subscription) walkerAt(pos chain.Position) walk.Walker {
	filter, lists := s.filterAndLists()
	return walk.Walker{Position: pos, Markers: s.markers, Request: streams.Request{
		Stream: s.group.Stream, Finality: s.group.Finality, Filter: filter, Lists: lists, FilterHash: s.filterHash,
		Progress: max(s.progress, 0), WantsProgress: s.progress != noProgress, Needs: s.needs, Form: s.form,
	}}
}

// No item has these keys. They are for subscriptions that may take any item, and a marker at every block.
var everyItem, everyMove = streams.KeyOf("every item"), streams.KeyOf("every move")

// mostIndexed is the most entries of a filter that is put into the index. A longer one
// has more keys than a block, so each of the block's items is looked up in it instead, as it is in a list.
const mostIndexed = 30_000

func (s *Subscription) keys(yield func(streams.Key)) {
	if s.filter == nil || s.Entries > mostIndexed || s.group.NamesLists {
		yield(everyItem)
	} else {
		s.filter.Keys(yield)
	}
	if s.progress == 0 {
		yield(everyMove)
	}
}

func (s *Subscription) recipient() Recipient { return Recipient{s.ID, s.form.Has(streams.Array)} }

// startDelay separates a subscription's reply from its first notification, which
// web3.js loses if it comes within about 5 ms.
const startDelay = 20 * time.Millisecond

// Begin starts the notifications.
func (s *Subscription) Begin() { s.session.enqueue(s, time.Now().Add(startDelay)) }
