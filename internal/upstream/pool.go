package upstream

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// The most connections for each sort of call. With three subscriptions they fit Besu's 80.
const (
	maxForBlocks = 10
	maxForState  = 16
	maxForwarded = 48
)

// awayAfter is how long after its last answer a node that takes no connection is away, and
// not just yet to notice that some have closed.
const awayAfter = 250 * time.Millisecond

// usualRequestBytes is a size that every node takes. One may hang up on a client's larger request, which says nothing of its connections.
const usualRequestBytes = 64 << 10

// pool is the connections for one sort of call, so that no sort waits behind
// another. A round trip takes one of its slots first.
type pool struct {
	transport
	slots
	node     *Node
	inFlight atomic.Int32
}

func newPool(n *Node, connections int, maxReply int64) *pool {
	return &pool{transport: newTransport(n.endpoint, connections, maxReply), slots: slots{most: connections}, node: n}
}

// pools lists them, the most urgent first.
func (n *Node) pools() []*pool { return []*pool{n.blocks, n.state, n.forwarded} }

func (p *pool) roundTrip(ctx context.Context, message []byte) (response, error) {
	p.inFlight.Add(1)
	defer p.inFlight.Add(-1)
	began := time.Now()
	got, err := p.transport.roundTrip(ctx, message)
	var f *failure
	if err == nil {
		p.node.answered.Store(new(time.Now()))
	} else if errors.As(err, &f) && f.newConnection && ctx.Err() == nil && time.Since(began) < dialTime {
		if f.kind != broken || len(message) <= usualRequestBytes || p != p.node.forwarded {
			f.busy = p.makeRoom()
		}
	}
	return got, err
}

// makeRoom follows the refusal of a new connection. It reports whether the node
// is busy with our others, rather than away. If so, p uses fewer, and less urgent pools give some up.
func (p *pool) makeRoom() (busy bool) {
	pools, inFlight := p.node.pools(), int32(0)
	for _, other := range pools {
		inFlight += other.inFlight.Load()
	}
	if last := p.node.answered.Load(); inFlight == 1 && (last == nil || time.Since(*last) > awayAfter) {
		for _, other := range pools {
			other.closeIdle()
			other.reset()
		}
		return false
	}
	p.lower()
	lessUrgent := false
	for _, other := range pools {
		if lessUrgent {
			other.closeIdle()
			if other.inFlight.Load() >= p.inFlight.Load() {
				other.lower()
			}
		}
		lessUrgent = lessUrgent || other == p
	}
	return true
}

// onNewConnection marks a connection's failure before its first reply, if a limit on connections could explain it.
func onNewConnection(err error) error {
	if f, ok := errors.AsType[*failure](err); ok {
		f.newConnection = f.kind == unreachable || f.kind == broken || f.kind == throttled && f.retryAfter == 0
	}
	return err
}
