package fanout

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/streams"
)

// Sink is a socket, as the hub needs it. Its methods may be called concurrently.
type Sink interface {
	walk.Receiver
	// WaitReady blocks until the sink has been ready. It fails once the sink is closed.
	WaitReady(ctx context.Context) error
	// Send sends one notification for each result, without blocking. It may
	// keep the results' bytes, but not the slices.
	Send(to []Recipient, results []walk.Result)
	// End closes the socket, after all that was sent, because a subscription can't go on.
	End(id deliver.ID, cause error)
}

// Recipient is whom a result is for.
type Recipient struct {
	ID deliver.ID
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
	// writeItems bounds the work of a write whose items are small.
	writeItems = 500
)

// Session is the subscriptions of one socket. It has a goroutine only while some of them are behind.
type Session struct {
	hub    *Hub
	ctx    context.Context
	sink   Sink
	client *fair.Client
	// woken is set if the session is a Watch's, whose owner does the walking.
	woken func(*walk.Walker)

	mu      sync.Mutex
	subs    []*Subscription // sorted by ID
	queue   []queued
	walking bool
}

type queued struct {
	sub       *Subscription
	notBefore time.Time
}

// NewSession returns the session of a socket of that client's.
// When the socket closes, its owner ends ctx and calls Close.
func (h *Hub) NewSession(ctx context.Context, sink Sink, client *fair.Client) *Session {
	return &Session{hub: h, ctx: ctx, sink: sink, client: client}
}

// Add makes a subscription. It is silent until Begin, so that its ID can be sent first.
func (s *Session) Add(w *walk.Walker) *Subscription {
	sub := newSubscription(s, w)
	s.hub.enter(sub, w.Target())
	s.mu.Lock()
	defer s.mu.Unlock()
	i, _ := s.find(sub.ID)
	s.subs = slices.Insert(s.subs, i, sub)
	return sub
}

func (s *Session) find(id deliver.ID) (int, bool) {
	return slices.BinarySearchFunc(s.subs, id, func(sub *Subscription, id deliver.ID) int { return bytes.Compare(sub.ID[:], id[:]) })
}

func (s *Session) has(sub *Subscription) bool {
	_, found := s.find(sub.ID)
	return found
}

func (s *Session) subscriptions() []*Subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.subs)
}

// Lists returns those that its subscriptions name.
func (s *Session) Lists() (all streams.Lists) {
	for _, sub := range s.subscriptions() {
		_, lists := sub.filterAndLists()
		all = append(all, lists...)
	}
	return all
}

// Remove ends a subscription, and returns it if there was one. Nothing of it is sent afterwards.
func (s *Session) Remove(id deliver.ID) *Subscription {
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

// enqueue lets a subscription that is behind walk on.
func (s *Session) enqueue(sub *Subscription, notBefore time.Time) {
	if s.woken != nil {
		s.woken(sub.walker)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.has(sub) {
		return
	}
	s.queue = append(s.queue, queued{sub, notBefore})
	if !s.walking {
		s.walking = true
		s.hub.running.Go(s.catchUp)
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

// catchUp gives each subscription that is behind a turn, until none is.
func (s *Session) catchUp() {
	budget := walk.Budget{Items: writeItems, Bytes: aloneBytes, Receiver: s.sink, Client: s.client}
	for next, ok := s.dequeue(); ok; next, ok = s.dequeue() {
		time.Sleep(time.Until(next.notBefore))
		switch arrived, err := s.hub.router.Deliver(s.ctx, (*consumer)(next.sub), budget); {
		case errors.Is(err, errEnded), s.ctx.Err() != nil:
		case err != nil:
			s.end(next.sub, err)
		case arrived == nil || !next.sub.group.admit(next.sub, arrived):
			s.enqueue(next.sub, time.Time{})
		}
	}
}

// end closes the socket, unless the client has dropped sub meanwhile.
func (s *Session) end(sub *Subscription, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.has(sub) {
		s.sink.End(sub.ID, cause)
	}
}

func (s *Session) send(to []Recipient, results []walk.Result) {
	if len(to) > 0 {
		s.sink.Send(to, results)
		s.hub.metrics.Notifications.Add(float64(len(to)))
	}
}

// consumer is a subscription that walks alone. Its position is in memory, and
// moves as results are handed to the socket.
type consumer Subscription

var errEnded = errors.New("the subscription or its socket has ended")

// Load waits for the socket, so that no block is held while that is stalled.
func (c *consumer) Load(ctx context.Context) (*walk.Walker, error) {
	if c.session.sink.WaitReady(ctx) != nil {
		return nil, errEnded
	}
	return c.walker, nil
}

func (c *consumer) Commit(_ context.Context, _ *walk.Walker, results []walk.Result) error {
	sub, s := (*Subscription)(c), c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.has(sub) {
		return errEnded
	}
	s.send(slices.Repeat([]Recipient{sub.recipient()}, len(results)), results)
	return nil
}
