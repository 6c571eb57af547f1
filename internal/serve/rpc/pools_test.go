package rpc_test

import (
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/store/cluster"
	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
)

// tryFilters asks for 40 filters with 100 entries each, and returns how many it got.
func (r *rig) tryFilters(header ...string) int {
	r.t.Helper()
	return strings.Count(r.post(batchOf(40, newFilter(slots(100))), header...), `"result"`)
}

// eachKindOfClient runs a test with the headers of two clients, and a pool that 32 of tryFilters' fill.
func eachKindOfClient(t *testing.T, test func(t *testing.T, opts rpc.Options, greedy, other []string)) {
	t.Run("keys", func(t *testing.T) {
		t.Parallel()
		test(t, rpc.Options{Keys: twoKeys(t), Limits: quota.Limits{quota.Filters: 32}}, []string{apiKey, firstKey}, []string{apiKey, secondKey})
	})
	t.Run("addresses", func(t *testing.T) {
		t.Parallel()
		test(t, rpc.Options{Proxies: loopback, Limits: quota.Limits{quota.TotalEntries: 3200}}, []string{forwardedFor, alice}, []string{forwardedFor, bob})
	})
}

func TestAClientsFiltersLeaveRoomForAnothersAfterARestartAndAtAnotherServer(t *testing.T) {
	t.Parallel()
	eachKindOfClient(t, func(t *testing.T, opts rpc.Options, greedy, other []string) {
		alone := newRig(t, opts)
		got := []int{alone.tryFilters(greedy...)}
		alone.Restart()
		testkit.Equal(t, "alone", append(got, alone.tryFilters(greedy...), alone.tryFilters(other...)), 30, 0, 1)

		testkit.SkipIfShort(t)
		nats := cluster.NATS{URLs: []string{natstest.Start(t, "-js").URL}}
		join := func() *rig {
			r := &rig{t: t, Server: inprocess.Start(t, app.Config{Server: opts, NATS: nats}, alone.chain.WSURL())}
			testkit.AwaitReady(t, r.Addr)
			return r
		}
		// Each of the first two takes its fill before it hears of the other's.
		first, second := join(), join()
		got = []int{first.tryFilters(greedy...), second.tryFilters(greedy...)}
		third := join()
		testkit.Equal(t, "in a cluster", append(got, third.tryFilters(greedy...), third.tryFilters(other...)), 30, 30, 0, 1)
	})
}

func TestARegistryThatOneClientFilledUnderAnEarlierReleaseHasRoomForAnother(t *testing.T) {
	t.Parallel()
	eachKindOfClient(t, func(t *testing.T, opts rpc.Options, greedy, other []string) {
		r := newRig(t, opts)
		made := result[string](t, r.post(newFilter(slots(100)), greedy...))
		r.Stop()
		opened, ctx := testkit.Must(registry.Open(r.Config.DataDir+"/registry", kv.Options{})), t.Context()
		filters, id := opened.Filters(), ""
		state, revision, err := filters.State(ctx, made)
		testkit.OK(t, err)
		for range 32 { // its IDs were random throughout
			id = deliver.NewID().String()
			testkit.OK(t, filters.Create(ctx, id, testkit.Must(filters.Request(ctx, made)), state))
		}
		testkit.OK(t, filters.Delete(ctx, made, revision))
		testkit.OK(t, opened.Close())
		r.Restart()
		r.awaitMetric("ethpush_http_filters", is(32))
		testkit.Equal(t, "the other's filters", []int{r.tryFilters(other...)}, 1)
		accepted(t, r.post(withID("eth_getFilterChanges", id), greedy...))
	})
}

func TestAFilterCountsForTheBytesThatItStores(t *testing.T) {
	t.Parallel()
	r := limited(t, quota.Limits{quota.TotalEntries: 1000})
	ofSlots := func(digit string) string {
		return newFilter(`{"storageSlots":` + batchOf(400, `"0x`+strings.Repeat(digit, 64)+`"`) + "}")
	}
	r.refused(r.post(ofSlots(`\u0031`)), "max-total-entries")
	accepted(t, r.post(ofSlots("1")))
	r.awaitUsage("(address)", map[string]float64{"entries": 400})
}

func TestAnIPv6ClientIsItsNetwork(t *testing.T) {
	t.Parallel()
	r := limited(t, quota.Limits{quota.ClientConnections: 1})
	for _, pair := range [][2]string{
		{"2001:db8:0:1::1", "[2001:db8:0:1:ffff::2]:443"}, {"2001:db8:0:2::1", "2001:db8:0:2::2"}, {"::ffff:" + alice, alice}, {bob, "::ffff:" + bob},
	} {
		r.socket(forwardedFor + ": " + pair[0])
		r.refused(r.post(status, forwardedFor, pair[1]), "max-client-connections")
	}
}

func TestConnectionsThatShowNoKeyKeepNoKeyOut(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	const pool = 32
	r := keyed(t, rpc.Options{Limits: quota.Limits{quota.Connections: pool}})
	r.Restart() // drops the probes' connection
	for range pool + 2*rpc.OverLimitSlots {
		connect(t, r.Addr)
	}
	accepted(t, r.socket(apiKey+": "+firstKey).call(status))
	r.awaitRefusal("max-connections")
	r.awaitMetric("ethpush_connections", is(pool-pool/16+1))
}

func TestAKeysSocketsLeaveRoomForAnothers(t *testing.T) {
	t.Parallel()
	r := keyed(t, rpc.Options{Limits: quota.Limits{quota.Connections: 32}})
	r.Restart()
	for range 30 {
		r.socket(apiKey + ": " + firstKey)
	}
	r.refused(r.post(status, apiKey, firstKey), "max-connections")
	accepted(t, r.post(status, apiKey, secondKey))
}

func TestAFloodFromOneAddressLeavesAnotherItsRefusal(t *testing.T) {
	t.Parallel()
	r := limited(t, quota.Limits{quota.Connections: 1})
	r.Restart()
	r.socket()
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.2:0"))}
	conn, err := dialer.Dial("tcp", r.Addr)
	if err != nil {
		t.Skipf("this system has one loopback address: %v", err)
	}
	other := newWire(t, conn)
	for range rpc.OverLimitSlots {
		connect(t, r.Addr)
	}
	r.awaitRefusal("max-connections")
	if code, _ := other.write(handshake("/")).response(); code != http.StatusTooManyRequests {
		t.Errorf("got HTTP %d", code)
	}
	testkit.Contains(t, r.Log.String(), "client=127.0.0.1 limit=max-connections")
}
