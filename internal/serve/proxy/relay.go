package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Relayed is a subscription that comes from the upstream, and not from the journal.
type Relayed int

// The relayed subscriptions.
const (
	PendingHashes Relayed = iota
	PendingTransactions
	Syncing
)

// relay shares one of the upstream's subscriptions among all who want it, for
// as long as any do. It promises nothing: a socket that is behind misses some.
type relay struct {
	// opening is held to start or stop the upstream's subscription, which the delivery never waits for.
	opening sync.Mutex
	stop    func()

	mu sync.Mutex
	// listeners says of each subscription whether its reply has been sent.
	listeners map[fanout.Sink]map[deliver.ID]bool
	// status is the last notification of Syncing, with which each new listener starts.
	status json.RawMessage
}

func newRelay() *relay { return &relay{listeners: map[fanout.Sink]map[deliver.ID]bool{}} }

// Subscribe subscribes a socket. It is silent until begin is called, so that its ID can be sent first.
func (p *Proxy) Subscribe(ctx context.Context, sink fanout.Sink, what Relayed) (id deliver.ID, begin func(), err error) {
	r := p.relays[what]
	r.opening.Lock()
	defer r.opening.Unlock()
	if r.stop == nil {
		if r.stop, err = p.open(context.WithoutCancel(ctx), r, what); err != nil {
			return id, nil, err
		}
	}
	id = deliver.NewID()
	r.edit(sink, func(ids map[deliver.ID]bool) { ids[id] = false })
	return id, func() {
		r.edit(sink, func(ids map[deliver.ID]bool) {
			if ids[id] = true; r.status != nil {
				sink.Send([]fanout.Recipient{{ID: id}}, [][]byte{r.status})
			}
		})
	}, nil
}

func (p *Proxy) open(ctx context.Context, r *relay, what Relayed) (stop func(), err error) {
	lacks := "newPendingTransactions; it takes a node with a transaction pool"
	if what == Syncing {
		lacks = "syncing subscription, and no eth_syncing"
		stop, err = p.upstream.Syncing(ctx, func(status json.RawMessage) { r.send(status, true) })
	} else {
		stop, err = p.upstream.Pending(ctx, what == PendingTransactions, func(tx json.RawMessage) { r.send(tx, false) })
	}
	// The parameters were ours, so a complaint about them is no fault of the client's.
	if node, ok := errors.AsType[*api.Error](err); ok && (upstream.Unsupported(node) || node.Code == api.CodeInvalidParams) {
		err = api.Errorf(api.CodeUnsupported, "the upstream has no %s", lacks)
	}
	return stop, err
}

// Unsubscribe ends a subscription, and reports whether the socket had it.
func (p *Proxy) Unsubscribe(sink fanout.Sink, id deliver.ID) (found bool) {
	p.drop(sink, func(ids map[deliver.ID]bool) {
		_, had := ids[id]
		found = found || had
		delete(ids, id)
	})
	return found
}

// Forget ends all of a socket's subscriptions.
func (p *Proxy) Forget(sink fanout.Sink) {
	p.drop(sink, func(ids map[deliver.ID]bool) { clear(ids) })
}

func (p *Proxy) drop(sink fanout.Sink, change func(map[deliver.ID]bool)) {
	for _, r := range p.relays {
		if r.edit(sink, change) {
			r.stopIfUnused()
		}
	}
}

// edit changes a socket's subscriptions, and reports whether that left the relay with none.
func (r *relay) edit(sink fanout.Sink, change func(map[deliver.ID]bool)) (emptied bool) {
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

func (r *relay) stopIfUnused() {
	r.opening.Lock()
	defer r.opening.Unlock()
	r.mu.Lock()
	unused := len(r.listeners) == 0
	r.mu.Unlock()
	if unused && r.stop != nil {
		r.stop()
		r.stop, r.status = nil, nil // nobody is left to read or write it
	}
}

func (r *relay) send(result json.RawMessage, isStatus bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if isStatus {
		r.status = result
	}
	for sink, ids := range r.listeners {
		for id, begun := range ids {
			if begun && sink.Ready() {
				sink.Send([]fanout.Recipient{{ID: id}}, [][]byte{result})
			}
		}
	}
}
