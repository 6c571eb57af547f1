package rpc

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver/stream"
	"github.com/ethpush/ethpush/internal/upstream"
)

// pendingRelay shares the upstream's newPendingTransactions among all who want
// it: one feed of hashes and one of whole transactions, each open only while it
// has listeners. It promises nothing: a socket that is behind misses some.
type pendingRelay struct {
	upstream *upstream.Client
	// feeds is indexed by whether transactions are whole.
	feeds map[bool]*pendingFeed
}

type pendingFeed struct {
	// opening is held to start or stop the feed, which the delivery never waits for.
	opening sync.Mutex
	stop    func()

	mu sync.Mutex
	// listeners says of each subscription whether its reply has been sent.
	listeners map[*peer]map[stream.ID]bool
}

func newPendingRelay(up *upstream.Client) *pendingRelay {
	r := &pendingRelay{upstream: up, feeds: map[bool]*pendingFeed{}}
	for _, whole := range []bool{false, true} {
		r.feeds[whole] = &pendingFeed{listeners: map[*peer]map[stream.ID]bool{}}
	}
	return r
}

func (x *exchange) subscribePending(ctx context.Context, args [][]byte) ([]byte, error) {
	var whole bool
	if len(args) > 1 || len(args) == 1 && json.Unmarshal(args[0], &whole) != nil {
		return nil, api.Errorf(api.CodeInvalidParams, "params: newPendingTransactions takes only true or false, for whole transactions")
	}
	if err := x.peer.take(0); err != nil {
		return nil, err
	}
	relay, id := x.server.pending, stream.NewID()
	feed := relay.feeds[whole]
	feed.opening.Lock()
	defer feed.opening.Unlock()
	if feed.stop == nil {
		stop, err := relay.upstream.Pending(context.WithoutCancel(ctx), whole, feed.deliver)
		if err != nil {
			x.peer.give(1, 0)
			if upstream.Unsupported(err) {
				err = api.Errorf(api.CodeUnsupported, "the upstream has no newPendingTransactions; it takes a node with a transaction pool")
			}
			return nil, err
		}
		feed.stop = stop
	}
	feed.edit(x.peer, func(ids map[stream.ID]bool) { ids[id] = false })
	x.afterReply = append(x.afterReply, func() {
		feed.edit(x.peer, func(ids map[stream.ID]bool) { ids[id] = true })
	})
	return idResult(id), nil
}

// edit changes a peer's subscriptions, and reports whether that left the feed with none.
func (f *pendingFeed) edit(p *peer, change func(map[stream.ID]bool)) (emptied bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	ids, listening := f.listeners[p]
	if !listening {
		ids = map[stream.ID]bool{}
	}
	change(ids)
	if f.listeners[p] = ids; len(ids) == 0 {
		delete(f.listeners, p)
	}
	return listening && len(f.listeners) == 0
}

func (f *pendingFeed) deliver(tx json.RawMessage) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for p, ids := range f.listeners {
		for id, begun := range ids {
			if begun && p.Ready() {
				p.Send([]stream.Recipient{{ID: id}}, [][]byte{tx})
			}
		}
	}
}

// drop removes some of a peer's subscriptions, and stops a feed that has none left.
func (r *pendingRelay) drop(p *peer, change func(map[stream.ID]bool)) {
	for _, feed := range r.feeds {
		if !feed.edit(p, change) {
			continue
		}
		feed.opening.Lock()
		feed.mu.Lock()
		unused := len(feed.listeners) == 0
		feed.mu.Unlock()
		if unused && feed.stop != nil {
			feed.stop()
			feed.stop = nil
		}
		feed.opening.Unlock()
	}
}

func (r *pendingRelay) remove(p *peer, id stream.ID) (found bool) {
	r.drop(p, func(ids map[stream.ID]bool) {
		_, had := ids[id]
		found = found || had
		delete(ids, id)
	})
	return found
}

func (r *pendingRelay) removeAll(p *peer) { r.drop(p, func(ids map[stream.ID]bool) { clear(ids) }) }
