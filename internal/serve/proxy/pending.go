package proxy

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/upstream"
)

// pendingRelay shares one of the upstream's newPendingTransactions subscriptions among
// all who want it, for as long as any do. It promises nothing: a socket that is behind misses some.
type pendingRelay struct {
	// opening is held to start or stop the upstream's subscription, which the delivery never waits for.
	opening sync.Mutex
	stop    func()

	mu sync.Mutex
	// listeners says of each subscription whether its reply has been sent.
	listeners map[fanout.Sink]map[deliver.ID]bool
}

func newPendingRelay() *pendingRelay {
	return &pendingRelay{listeners: map[fanout.Sink]map[deliver.ID]bool{}}
}

// SubscribePending subscribes a socket to pending transactions, whole or as
// hashes. It is silent until begin is called, so that its ID can be sent first.
func (p *Proxy) SubscribePending(ctx context.Context, sink fanout.Sink, whole bool) (id deliver.ID, begin func(), err error) {
	r := p.pending[whole]
	r.opening.Lock()
	defer r.opening.Unlock()
	if r.stop == nil {
		stop, err := p.upstream.Pending(context.WithoutCancel(ctx), whole, r.send)
		if upstream.Unsupported(err) {
			err = api.Errorf(api.CodeUnsupported, "the upstream has no newPendingTransactions; it takes a node with a transaction pool")
		}
		if err != nil {
			return id, nil, err
		}
		r.stop = stop
	}
	id = deliver.NewID()
	r.edit(sink, func(ids map[deliver.ID]bool) { ids[id] = false })
	return id, func() { r.edit(sink, func(ids map[deliver.ID]bool) { ids[id] = true }) }, nil
}

// UnsubscribePending ends a subscription, and reports whether the socket had it.
func (p *Proxy) UnsubscribePending(sink fanout.Sink, id deliver.ID) (found bool) {
	p.dropPending(sink, func(ids map[deliver.ID]bool) {
		_, had := ids[id]
		found = found || had
		delete(ids, id)
	})
	return found
}

// Forget ends all of a socket's subscriptions.
func (p *Proxy) Forget(sink fanout.Sink) {
	p.dropPending(sink, func(ids map[deliver.ID]bool) { clear(ids) })
}

func (p *Proxy) dropPending(sink fanout.Sink, change func(map[deliver.ID]bool)) {
	for _, r := range p.pending {
		if r.edit(sink, change) {
			r.stopIfUnused()
		}
	}
}

// edit changes a socket's subscriptions, and reports whether that left the relay with none.
func (r *pendingRelay) edit(sink fanout.Sink, change func(map[deliver.ID]bool)) (emptied bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ids, listening := r.listeners[sink]
	if !listening {
		ids = map[deliver.ID]bool{}
	}
	change(ids)
	if r.listeners[sink] = ids; len(ids) == 0 {
		delete(r.listeners, sink)
	}
	return listening && len(r.listeners) == 0
}

func (r *pendingRelay) stopIfUnused() {
	r.opening.Lock()
	defer r.opening.Unlock()
	r.mu.Lock()
	unused := len(r.listeners) == 0
	r.mu.Unlock()
	if unused && r.stop != nil {
		r.stop()
		r.stop = nil
	}
}

func (r *pendingRelay) send(tx json.RawMessage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for sink, ids := range r.listeners {
		for id, begun := range ids {
			if begun && sink.Ready() {
				sink.Send([]fanout.Recipient{{ID: id}}, [][]byte{tx})
			}
		}
	}
}
