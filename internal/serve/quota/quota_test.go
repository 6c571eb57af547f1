package quota

import (
	"errors"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/metrics"
)

func refusedBy(t *testing.T, err error, flag string) {
	t.Helper()
	if refusal, _ := errors.AsType[*api.Error](err); refusal == nil || refusal.Code != api.CodeLimit || !strings.HasSuffix(refusal.Message, "(--"+flag+")") {
		t.Errorf("got %v; want a refusal by --%s", err, flag)
	}
}

func TestARefusalNamesItsValueAndFlagAndIsCounted(t *testing.T) {
	m := metrics.New()
	g := NewGuard(Limits{BatchLength: 7}, Timeouts{}, m)
	for want, got := range map[string]*api.Error{
		"over the limit of 7 requests in one batch (--max-batch-length)":         g.Refuse(BatchLength),
		"over the limit of 64 levels of JSON nesting (--max-json-depth)":         g.Refuse(JSONDepth),
		"over the limit of 1m0s for a socket to take no bytes (--write-timeout)": g.Expire(WriteTimeout),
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
	g, subscriptions := NewGuard(Limits{Filters: 2, TotalEntries: 10}, Timeouts{}, m), &Counter{}
	if err := errors.Join(g.TakeOne(subscriptions, Subscriptions, 6), g.TakeFilter(4)); err != nil {
		t.Fatal(err)
	}
	refusedBy(t, g.TakeFilter(1), "max-total-entries")
	g.ReleaseEntries(6)
	if err := g.TakeFilter(6); err != nil {
		t.Fatal(err)
	}
	refusedBy(t, g.TakeFilter(0), "max-filters")
	g.AddFilter(5)
	g.ReleaseFilter(4)
	refusedBy(t, g.TakeOne(subscriptions, Subscriptions, 0), "max-total-entries")
	if filters := testutil.ToFloat64(m.Filters); filters != 2 || subscriptions.Used() != 1 {
		t.Errorf("counts %v filters and %d subscriptions", filters, subscriptions.Used())
	}
}

func TestAConnectionCountsOnceForWhoeverItIsNowOf(t *testing.T) {
	cs := NewClients(NewGuard(Limits{Connections: 3, ClientConnections: 1}, Timeouts{}, metrics.New()))
	var conns [4]Connection
	for i, step := range []struct {
		conn   int
		name   string
		passed *Limit
	}{
		{0, "alice", nil},
		{0, "alice", nil},
		{1, "alice", new(ClientConnections)},
		{0, "bob", nil},
		{1, "alice", nil},
		{2, "", nil},
		{3, "", new(Connections)},
	} {
		if _, passed := cs.Assign(&conns[step.conn], step.name); !reflect.DeepEqual(passed, step.passed) {
			t.Fatalf("step %d: got %v; want %v", i, passed, step.passed)
		}
	}
	if !cs.Close(&conns[0]) || cs.Close(&conns[0]) {
		t.Error("not only the first Close counts")
	}
	cs.Assign(&conns[0], "bob")
	if cs.Assign(&conns[3], "bob"); cs.Counted(&conns[0]) || !cs.Counted(&conns[3]) {
		t.Error("a closed connection keeps its place")
	}
}

func TestReconnectingDoesNotRefillARateAndClientsWhoLeftAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cs := NewClients(NewGuard(Limits{ClientRate: 1}, Timeouts{}, metrics.New()))
		visit := func(name string) *Client {
			var conn Connection
			defer cs.Close(&conn)
			c, _ := cs.Assign(&conn, name)
			return c
		}
		if refusal := visit("alice").TakeRequest(); refusal != nil {
			t.Fatal(refusal)
		}
		for i := range 1000 {
			visit(strconv.Itoa(i))
		}
		refusedBy(t, visit("alice").TakeRequest(), "max-client-rate")
		time.Sleep(time.Second)
		if refusal := visit("alice").TakeRequest(); refusal != nil || len(cs.byName) > 100 {
			t.Errorf("got %v, with %d clients remembered", refusal, len(cs.byName))
		}
	})
}

func TestAnOverdraftRefusesTheClientsNextRequestsUntilItIsReleased(t *testing.T) {
	c := newClient(NewGuard(Limits{ClientBytes: 10}, Timeouts{}, metrics.New()))
	first, second, exempt := Memory{Client: c}, Memory{Client: c}, Memory{Client: newExemptClient(c.guard)}
	if first.Reserve(10) != nil || exempt.Reserve(1<<30) != nil {
		t.Fatal("refused within the limit")
	}
	first.Overdraw(1)
	refusedBy(t, second.Reserve(0), "max-client-bytes")
	if first.Release(); second.Reserve(10) != nil {
		t.Error("the bytes were not given back")
	}
}
