package quota

import (
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver/poll"
	"github.com/ethpush/ethpush/internal/metrics"
)

func refusedBy(t *testing.T, err error, flag string) {
	t.Helper()
	if refusal, _ := errors.AsType[*api.Error](err); refusal == nil || refusal.Code != api.CodeLimit || !strings.HasSuffix(refusal.Message, "(--"+flag+")") {
		t.Errorf("got %v; want a refusal by --%s", err, flag)
	}
}

func newGuard(limits Limits) *Guard { return NewGuard(limits, Timeouts{}, metrics.New()) }

// address returns the nth of many peers.
func address(n int) Peer { return Peer{Addr: netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)})} }

var alice, bob = Peer{Key: "alice"}, Peer{Key: "bob"}

// visit returns a peer's client, and leaves no connection open.
func visit(g *Guard, p Peer) *Client {
	conn, _ := g.Connect(p)
	conn.Close()
	return conn.Client()
}

func TestARefusalNamesItsValueAndFlagAndIsCounted(t *testing.T) {
	m := metrics.New()
	g := NewGuard(Limits{BatchLength: 7}, Timeouts{}, m)
	c := visit(g, alice)
	for want, got := range map[string]*api.Error{
		"over the limit of 7 requests in one batch (--max-batch-length)":         c.Refuse(BatchLength),
		"over the limit of 64 levels of JSON nesting (--max-json-depth)":         c.Refuse(JSONDepth),
		"over the limit of 1m0s for a socket to take no bytes (--write-timeout)": c.Expire(WriteTimeout),
	} {
		if got.Message != want {
			t.Errorf("got %q; want %q", got.Message, want)
		}
	}
	// So every bound has a flag of its own, and a series before its first refusal.
	if got := testutil.CollectAndCount(m.Refusals); got != len(LimitFlags)+len(TimeoutFlags) {
		t.Errorf("there are %d series", got)
	}
	if got := testutil.ToFloat64(m.Refusals.WithLabelValues("max-batch-length")); got != 1 {
		t.Errorf("counted %v refusals", got)
	}
}

func TestFiltersAndSubscriptionsShareTheEntriesAndARefusalKeepsNothing(t *testing.T) {
	m := metrics.New()
	g, maker := NewGuard(Limits{Filters: 2, TotalEntries: 10}, Timeouts{}, m), poll.Maker{Owner: alice.Key}
	conn, _ := g.Connect(alice)
	c := conn.Client()
	if err := errors.Join(conn.Subscribe(6), c.TakeFilter(maker, 4)); err != nil {
		t.Fatal(err)
	}
	refusedBy(t, c.TakeFilter(maker, 1), "max-total-entries")
	conn.Unsubscribe(6)
	if err := c.TakeFilter(maker, 6); err != nil {
		t.Fatal(err)
	}
	refusedBy(t, c.TakeFilter(maker, 0), "max-filters")
	g.AddFilter(maker, 5)
	g.ReleaseFilter(maker, 4)
	refusedBy(t, conn.Subscribe(1), "max-total-entries")
	if n := testutil.ToFloat64(m.Filters); n != 2 || conn.held[subscriptions] != 0 {
		t.Errorf("counts %v filters and %d subscriptions", n, conn.held[subscriptions])
	}
}

func TestAConnectionCountsOnceForWhoeverItIsNowOf(t *testing.T) {
	g := newGuard(Limits{Connections: 3, ClientConnections: 1})
	conns := [4]Connection{{guard: g}, {guard: g}, {guard: g}, {guard: g}}
	for i, step := range []struct {
		conn   int
		peer   Peer
		passed *Limit
	}{
		{0, alice, nil},
		{0, alice, nil},
		{1, alice, new(ClientConnections)},
		{0, bob, nil},
		{1, alice, nil},
		{2, Loopback, nil},
		{2, bob, new(ClientConnections)},
		{3, Loopback, new(Connections)},
	} {
		if _, passed := conns[step.conn].Assign(step.peer); !reflect.DeepEqual(passed, step.passed) {
			t.Fatalf("step %d: got %v; want %v", i, passed, step.passed)
		}
	}
	if !conns[0].Close() || conns[0].Close() {
		t.Error("not only the first Close counts")
	}
	conns[0].Assign(bob)
	if conns[3].Assign(bob); conns[3].OverLimit() {
		t.Error("a closed connection keeps its place")
	}
}

func TestReconnectingDoesNotRefillARateAndClientsWhoLeftAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(Limits{ClientRate: 1})
		if refusal := visit(g, alice).TakeRequest(); refusal != nil {
			t.Fatal(refusal)
		}
		for i := range 1000 {
			visit(g, address(i))
		}
		refusedBy(t, visit(g, alice).TakeRequest(), "max-client-rate")
		time.Sleep(time.Second)
		if refusal := visit(g, alice).TakeRequest(); refusal != nil || len(g.accounts) > 100 || len(g.pools.held) > 0 {
			t.Errorf("got %v, with %d clients remembered and %d holders", refusal, len(g.accounts), len(g.pools.held))
		}
	})
}

func TestAnOverdraftRefusesTheClientsNextRequestsUntilItIsReleased(t *testing.T) {
	g := newGuard(Limits{ClientBytes: 10})
	c := visit(g, alice)
	first, second, exempt := c.NewMemory(), c.NewMemory(), visit(g, Loopback).NewMemory()
	if first.Reserve(10) != nil || exempt.Reserve(1<<30) != nil {
		t.Fatal("refused within the limit")
	}
	first.NewRoom(false).Take(1)
	first.Answered()
	refusedBy(t, second.Reserve(0), "max-client-bytes")
	if first.Release(); second.Reserve(10) != nil {
		t.Error("the bytes were not given back")
	}
}
