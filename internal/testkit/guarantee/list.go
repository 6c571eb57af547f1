package guarantee

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/testkit"
)

// Batch is some addresses that were added to a list in one edit, and perhaps removed in another. No address is in two.
type Batch struct {
	Addresses      []common.Address
	Added, Removed Edit
}

// Edit says when an edit was sent, and when its reply came. Each is zero if that never happened.
type Edit struct{ Sent, Acknowledged time.Time }

// List edits a list, and records that. Its methods are safe for concurrent use.
type List struct {
	Name string

	mu      sync.Mutex
	batches []Batch
	used    int
}

// NewList makes an empty list at a server.
func NewList(t testing.TB, addr, name string) *List {
	t.Helper()
	testkit.AddToList(t, addr, name)
	return &List{Name: name, used: 1 << 20}
}

// Query returns one that takes the ether that is paid to the list's addresses.
func (l *List) Query(stream testkit.Stream) testkit.Query {
	member := common.Address{0x11, 0x57}
	q := testkit.Query{Stream: stream, Lists: map[common.Address]string{member: l.Name}}
	if stream == testkit.Updates {
		q.Balance, q.Accounts = true, []common.Address{member}
	} else {
		q.Addresses = []testkit.Entry{{To: member}}
	}
	return q
}

// Batches returns what has been recorded so far.
func (l *List) Batches() []Batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.batches)
}

// Add adds n new addresses, and returns the first.
func (l *List) Add(ctx context.Context, addr string, n int) (common.Address, error) {
	l.mu.Lock()
	addresses, i := testkit.Addresses(l.used, n), len(l.batches)
	l.batches, l.used = append(l.batches, Batch{Addresses: addresses, Added: Edit{Sent: time.Now()}}), l.used+n
	l.mu.Unlock()
	return addresses[0], l.send(ctx, addr, "ethpush_addToList", addresses, func() { l.batches[i].Added.Acknowledged = time.Now() })
}

// Remove removes the batch that came that many before the last, if that was acknowledged and is still there.
func (l *List) Remove(ctx context.Context, addr string, back int) error {
	l.mu.Lock()
	i := len(l.batches) - 1 - back
	if i < 0 || l.batches[i].Added.Acknowledged.IsZero() || !l.batches[i].Removed.Sent.IsZero() {
		l.mu.Unlock()
		return nil
	}
	addresses := l.batches[i].Addresses
	l.batches[i].Removed.Sent = time.Now()
	l.mu.Unlock()
	return l.send(ctx, addr, "ethpush_removeFromList", addresses, func() { l.batches[i].Removed.Acknowledged = time.Now() })
}

func (l *List) send(ctx context.Context, addr, method string, addresses []common.Address, acknowledged func()) error {
	err := testkit.Call(ctx, testkit.HTTP(addr), nil, method, l.Name, addresses)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		acknowledged()
	}
	return err
}

// Churn adds a few addresses, which the traffic pays from its next block on, and now and then removes some that it still pays.
func (l *List) Churn(t testing.TB, addr string, traffic *testkit.Traffic) {
	t.Helper()
	if traffic.IntN(3) == 0 {
		testkit.OK(t, l.Remove(testkit.Context(t), addr, traffic.IntN(3)))
	}
	first, err := l.Add(testkit.Context(t), addr, 1+traffic.IntN(3))
	testkit.OK(t, err)
	traffic.Deposits = append(traffic.Deposits, first)
}

// Verify fails the test unless a server's list is Durable, and what each client of a Query got up to end is Listed.
func (l *List) Verify(t testing.TB, addr string, chain *testkit.Chain, traffic *testkit.Traffic, end testkit.Block, clients ...*Client) {
	t.Helper()
	members, err := testkit.GetList(testkit.Context(t), addr, l.Name)
	testkit.OK(t, err)
	testkit.OK(t, Durable(l.Batches(), members))
	for _, c := range clients {
		c.Wake()
		if h := c.Await(t, end); len(testkit.WithoutMarkers(slices.Clone(h.Items))) == 0 {
			t.Fatalf("%s got no deposit", h.Query)
		} else if err := Listed(chain.Oracle, h, l.Batches(), traffic.Made); err != nil {
			t.Fatalf("Listed is broken for %s %s: %v", c.transport, h.Query, err)
		}
	}
}
