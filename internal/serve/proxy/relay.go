package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"golang.org/x/time/rate"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/serve/quota"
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
	*listeners
	// opening is held to start or stop the upstream's subscription, which the delivery never waits for.
	opening sync.Mutex
	stop    func()
	// starts paces a client that subscribes and leaves again and again. Each start costs the node a connection or a filter.
	starts *rate.Limiter
}

func newRelays() map[Relayed]*relay {
	relays := map[Relayed]*relay{}
	for _, what := range []Relayed{PendingHashes, PendingTransactions, Syncing} {
		relays[what] = &relay{listeners: newListeners(what == Syncing), starts: rate.NewLimiter(10, 10)}
	}
	return relays
}

// Subscribe subscribes a socket. It is silent until begin is called, so that its ID can be sent first.
func (p *Proxy) Subscribe(ctx context.Context, client *quota.Client, sink fanout.Sink, what Relayed) (id deliver.ID, begin func(), err error) {
	r := p.relays[what]
	r.opening.Lock()
	defer r.opening.Unlock()
	if r.stop == nil {
		if err := r.starts.Wait(ctx); err != nil {
			return id, nil, err
		}
		if r.stop, err = p.start(context.WithoutCancel(ctx), r, what); err != nil {
			return id, nil, err
		}
	}
	id, begin = r.add(client, sink)
	return id, begin, nil
}

// maxArrivals is how many notifications may arrive during one round of writes, before the upstream has to wait.
const maxArrivals = 256

func (p *Proxy) start(ctx context.Context, r *relay, what Relayed) (stop func(), err error) {
	arrivals := make(chan json.RawMessage, maxArrivals)
	ctx, cancel := context.WithCancel(ctx)
	var sending sync.WaitGroup
	sending.Go(func() { r.run(ctx, arrivals) })
	stopSending := func() {
		cancel()
		sending.Wait()
		r.status = nil // nobody is left to read or write it
	}
	unsubscribe, err := p.open(ctx, what, func(result json.RawMessage) { arrivals <- result })
	if err != nil {
		stopSending()
		return nil, err
	}
	return func() { unsubscribe(); stopSending() }, nil
}

func (p *Proxy) open(ctx context.Context, what Relayed, arrived func(json.RawMessage)) (stop func(), err error) {
	lacks := "newPendingTransactions; it takes a node with a transaction pool"
	if what == Syncing {
		lacks = "syncing subscription, and no eth_syncing"
		stop, err = p.upstream.Syncing(ctx, arrived)
	} else {
		stop, err = p.upstream.Pending(ctx, what == PendingTransactions, arrived)
	}
	// The parameters were ours, so a complaint about them is no fault of the client's.
	if node, ok := errors.AsType[*api.Error](err); ok && (upstream.Unsupported(node) || node.Code == api.CodeInvalidParams) {
		err = api.Errorf(api.CodeUnsupported, "the upstream has no %s", lacks)
	}
	return stop, err
}

// Unsubscribe ends a subscription, and reports whether the socket had it.
func (p *Proxy) Unsubscribe(sink fanout.Sink, id deliver.ID) (found bool) {
	return p.drop(sink, func(other deliver.ID) bool { return other == id })
}

// Forget ends all of a socket's subscriptions.
func (p *Proxy) Forget(sink fanout.Sink) { p.drop(sink, func(deliver.ID) bool { return true }) }

func (p *Proxy) drop(sink fanout.Sink, match func(deliver.ID) bool) (found bool) {
	for _, r := range p.relays {
		if r.remove(sink, match) {
			found = true
			r.stopIfUnused()
		}
	}
	return found
}

func (r *relay) stopIfUnused() {
	r.opening.Lock()
	defer r.opening.Unlock()
	if r.empty() && r.stop != nil {
		r.stop()
		r.stop = nil
	}
}
