package stream

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"
)

// Sink is a socket, as the hub needs it. Its methods may be called concurrently.
type Sink interface {
	// Ready reports whether the peer has taken nearly all that was sent.
	Ready() bool
	// Wait blocks until the sink is ready. It fails once the sink is closed.
	Wait(ctx context.Context) error
	// Send sends one notification for each result, without blocking. It may
	// keep the results' bytes, but not the slices.
	Send(to []Recipient, results [][]byte)
	// End closes the socket, after all that was sent, because a subscription can't go on.
	End(id ID, cause error)
}

// Recipient is whom a result is for.
type Recipient struct {
	ID ID
	// Array says that the result is an array's elements, which need brackets.
	// Leaving those to the sink spares a copy of each lone receipt.
	Array bool
}

// A write is bounded, so that what a stalled socket leaves unwritten is too.
const (
	// liveBytes takes a typical block in one system call.
	liveBytes = 512 << 10
	// aloneBytes is less because sockets that are behind are the ones that stall.
	aloneBytes = 128 << 10
	// writeItems, at two pieces for each, fit in one writev.
	writeItems = 500
)

// Session is the subscriptions of one socket. It has a goroutine only while
// some of them are behind, and gives those a turn each.
type Session struct {
	hub   *Hub
	ctx   context.Context
	sink  Sink
	turns Turns

	mu      sync.Mutex
	subs    []*Subscription // sorted by ID
	queue   []queued
	walking bool
}

type queued struct {
	sub       *Subscription
	notBefore time.Time
}

// NewSession returns the session of a socket whose client has those turns.
// When the socket closes, its owner ends ctx and calls Close.
func (h *Hub) NewSession(ctx context.Context, sink Sink, turns Turns) *Session {
	return &Session{hub: h, ctx: ctx, sink: sink, turns: turns}
}

// Add makes a subscription. It is silent until Begin, so that its ID can be sent first.
func (s *Session) Add(w *Walker) *Subscription {
	sub := &Subscription{ID: NewID(), filter: w.Filter, form: w.Form, Entries: w.Entries, walker: w, session: s}
	s.hub.enter(sub, w.course())
	s.mu.Lock()
	defer s.mu.Unlock()
	i, _ := s.find(sub.ID)
	s.subs = slices.Insert(s.subs, i, sub)
	return sub
}

func (s *Session) find(id ID) (int, bool) {
	return slices.BinarySearchFunc(s.subs, id, func(sub *Subscription, id ID) int { return bytes.Compare(sub.ID[:], id[:]) })
}

func (s *Session) has(sub *Subscription) bool {
	_, found := s.find(sub.ID)
	return found
}

// Remove ends a subscription, and returns it if there was one. Nothing of it is sent afterwards.
func (s *Session) Remove(id ID) *Subscription {
	s.mu.Lock()
	i, found := s.find(id)
	if !found {
		s.mu.Unlock()
		return nil
	}
	sub := s.subs[i]
	s.subs = slices.Delete(s.subs, i, i+1)
	s.mu.Unlock()
	s.hub.leave(sub)
	return sub
}

// Close ends every subscription. Add may not be called during or after it.
func (s *Session) Close() {
	s.mu.Lock()
	subs := s.subs
	s.subs = nil
	s.mu.Unlock()
	for _, sub := range subs {
		s.hub.leave(sub)
	}
}

// enqueue gives a subscription that is behind its next turn.
func (s *Session) enqueue(sub *Subscription, notBefore time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.has(sub) {
		return
	}
	s.queue = append(s.queue, queued{sub, notBefore})
	if !s.walking {
		s.walking = true
		s.hub.running.Go(s.walk)
	}
}

func (s *Session) dequeue() (next queued, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 {
		next, s.queue = s.queue[0], s.queue[1:]
		if s.has(next.sub) {
			return next, true
		}
	}
	s.queue, s.walking = nil, false
	return queued{}, false
}

func (s *Session) walk() {
	out := newOutbox(s, aloneBytes)
	for next, ok := s.dequeue(); ok; next, ok = s.dequeue() {
		time.Sleep(time.Until(next.notBefore))
		// No block is held while the socket is stalled.
		if s.sink.Wait(s.ctx) == nil {
			s.turn(next.sub, out)
		}
	}
}

func (s *Session) turn(sub *Subscription, out *outbox) {
	arrived, err := s.hub.Advance(s.ctx, sub.walker, s.turns, &out.Batch)
	out.claim(sub)
	s.mu.Lock()
	wanted := s.has(sub)
	if wanted {
		out.send()
	}
	s.mu.Unlock()
	out.reset()
	switch {
	case !wanted || s.ctx.Err() != nil:
	case err != nil:
		s.sink.End(sub.ID, err)
	case arrived == nil || !sub.lane.admit(sub, arrived):
		s.enqueue(sub, time.Time{})
	}
}

// outbox is one write to a session's socket, in the making.
type outbox struct {
	Batch
	session *Session
	to      []Recipient
}

func newOutbox(s *Session, size int) *outbox {
	return &outbox{session: s, Batch: Batch{MaxItems: writeItems, MaxBytes: size}}
}

// claim addresses to sub the results that were added since the last claim.
func (o *outbox) claim(sub *Subscription) {
	for len(o.to) < len(o.Results) {
		o.to = append(o.to, Recipient{sub.ID, sub.form.Arrays})
	}
}

func (o *outbox) send() {
	if len(o.to) > 0 {
		o.session.sink.Send(o.to, o.Results)
		o.session.hub.metrics.Notifications.Add(float64(len(o.to)))
	}
}

func (o *outbox) reset() {
	o.Batch.reset()
	o.to = o.to[:0]
}
