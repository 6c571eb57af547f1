package upstream

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// recoveryTime is how long a limit that was lowered takes to grow back in full.
// It does, because a passing failure looks just like a limit.
const recoveryTime = 5 * time.Minute

// slots bounds how many round trips of one sort are under way. A free one goes to the client
// that holds fewest, and among equals in turn. It is safe for concurrent use.
type slots struct {
	most int

	mu        sync.Mutex
	lowered   int // the limit at loweredAt
	loweredAt time.Time
	taken     int
	byClient  map[any]int
	byMethod  map[string]int
	waiting   map[demand]*queue
	turns     int // counts the places that queues have been given
}

// demand is what a slot is wanted for. The zero value is the server's own calls.
type demand struct {
	client any
	method string
}

// queue is those who wait with one demand.
type queue struct {
	place   int
	waiters []chan struct{}
}

// take waits for a slot for the server itself. Unless it fails, release must follow.
func (s *slots) take(ctx context.Context) error { return s.takeFor(ctx, demand{}) }

func (s *slots) release() { s.releaseFor(demand{}) }

func (s *slots) takeFor(ctx context.Context, d demand) error {
	turn := make(chan struct{})
	s.update(func() {
		if s.waiting == nil {
			s.waiting, s.byClient, s.byMethod = map[demand]*queue{}, map[any]int{}, map[string]int{}
		}
		if s.waiting[d] == nil {
			s.waiting[d] = &queue{place: s.lastPlace()}
		}
		s.waiting[d].waiters = append(s.waiting[d].waiters, turn)
	})
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	s.update(func() {
		select {
		case <-turn:
			s.count(d, -1)
		default:
			s.dequeue(d, turn)
		}
	})
	return ctx.Err()
}

func (s *slots) releaseFor(d demand) { s.update(func() { s.count(d, -1) }) }

// lower follows a refusal of one of the round trips under way. The others may
// be as many as the node takes; but it may be chance, so the limit is at most halved.
func (s *slots) lower() {
	s.update(func() {
		limit := s.limitLocked()
		s.lowered, s.loweredAt = max(1, limit/2, min(limit, s.taken-1)), time.Now()
	})
}

func (s *slots) reset() { s.update(func() { s.lowered = 0 }) }

func (s *slots) limit() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limitLocked()
}

func (s *slots) limitLocked() int {
	since := time.Since(s.loweredAt)
	if s.lowered == 0 || since >= recoveryTime {
		return s.most
	}
	return min(s.most, s.lowered+int(time.Duration(s.most)*since/recoveryTime))
}

// update makes a change, and then hands out the slots that are free.
func (s *slots) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	for limit := s.limitLocked(); s.taken < limit; {
		d, q := s.next(limit)
		if q == nil {
			return
		}
		close(q.waiters[0])
		s.dequeue(d, q.waiters[0])
		s.count(d, 1)
		q.place = s.lastPlace()
	}
}

// next returns the queue to serve, or nil.
func (s *slots) next(limit int) (best demand, first *queue) {
	for d, q := range s.waiting {
		if s.taken+s.mustLeave(d, limit) < limit &&
			(first == nil || cmp.Or(s.byClient[d.client]-s.byClient[best.client], q.place-first.place) < 0) {
			best, first = d, q
		}
	}
	return best, first
}

// mustLeave returns how many slots a call must leave free. Some are kept from each client, from each method, and from
// all the methods that may be slow. The last two help a quick call even where the slow ones seem to be of many clients.
func (s *slots) mustLeave(d demand, limit int) (n int) {
	if d.client == nil {
		return 0
	}
	for _, kept := range []bool{s.byClient[d.client] > 0, s.byMethod[d.method] > 0, !quick[d.method]} {
		if kept {
			n += (limit + 12) / 24 // two of 48, and none of fewer than 12
		}
	}
	return n
}

// quick has the methods that a caller can't make slow.
var quick = map[string]bool{
	"eth_blobBaseFee": true, "eth_blockNumber": true, "eth_chainId": true, "eth_gasPrice": true, "eth_getBalance": true,
	"eth_getCode": true, "eth_getStorageAt": true, "eth_getTransactionByHash": true, "eth_getTransactionCount": true,
	"eth_getTransactionReceipt": true, "eth_maxPriorityFeePerGas": true, "eth_sendRawTransaction": true, "eth_syncing": true,
	"net_version": true, "web3_clientVersion": true,
}

func (s *slots) lastPlace() int {
	s.turns++
	return s.turns
}

func (s *slots) dequeue(d demand, turn chan struct{}) {
	q := s.waiting[d]
	i := slices.Index(q.waiters, turn)
	if q.waiters = slices.Delete(q.waiters, i, i+1); len(q.waiters) == 0 {
		delete(s.waiting, d)
	}
}

func (s *slots) count(d demand, n int) {
	s.taken += n
	if s.byClient[d.client] += n; s.byClient[d.client] == 0 {
		delete(s.byClient, d.client)
	}
	if s.byMethod[d.method] += n; s.byMethod[d.method] == 0 {
		delete(s.byMethod, d.method)
	}
}
