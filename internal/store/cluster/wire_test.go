package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
)

// This file is the rig of the tests that go through the wire, with real
// processes of ethpush and nats-server.

func TestMain(m *testing.M) {
	natstest.Main()
	testkit.Main(m)
}

const (
	journalStream = "ETHPUSH_1337_JOURNAL"
	filterStream  = "ETHPUSH_1337_FILTER"
)

var (
	receipts  = testkit.Query{Stream: testkit.Receipts}
	updates   = testkit.Query{Stream: testkit.Updates}
	transfers = testkit.Query{Stream: testkit.Transfers}
)

type rig struct {
	t testing.TB
	*testkit.Chain
	traffic *testkit.Traffic
	head    testkit.Block
	servers []*server
	streams []testkit.Query
	clients []*guarantee.Client

	mu   sync.Mutex
	pool []string // the addresses that the balancer hands out
}

type server struct {
	*testkit.Process
	admin string
}

func newRig(t testing.TB, seed uint64) *rig {
	r := &rig{t: t, Chain: testkit.NewChain(t, devnet.Config{}), streams: []testkit.Query{receipts, updates, transfers}}
	r.traffic = testkit.NewTraffic(r.Chain, seed)
	r.traffic.MaxTxs = 3
	r.head = r.traffic.Extend(2)
	return r
}

// serve starts one more server.
func (r *rig) serve(upstream string, flags ...string) *server {
	r.t.Helper()
	s := &server{admin: testkit.FreeAddr(r.t)}
	s.Process = testkit.Serve(r.t, upstream, append([]string{"--admin", s.admin, "--log-level", "debug"}, flags...)...)
	r.servers = append(r.servers, s)
	return s
}

// three starts three servers, and has the balancer use them once they are ready.
func (r *rig) three(flags ...string) {
	r.t.Helper()
	for range 3 {
		r.serve(r.WSURL(), flags...)
	}
	r.use(r.servers...)
}

// use waits until servers are ready, and has the balancer hand out only them.
func (r *rig) use(servers ...*server) {
	r.t.Helper()
	var pool []string
	for _, s := range servers {
		testkit.AwaitReady(r.t, s.Addr)
		pool = append(pool, s.Addr)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pool = pool
}

func (r *rig) without(out *server) (rest []*server) {
	for _, s := range r.servers {
		if s != out {
			rest = append(rest, s)
		}
	}
	return rest
}

// record starts clients of each stream that take each connection and each poll to the next server.
func (r *rig) record(transports ...testkit.Transport) {
	r.t.Helper()
	for _, transport := range transports {
		for _, q := range r.streams {
			var turn atomic.Int64
			r.clients = append(r.clients, guarantee.Record(r.t, transport, q, func() string {
				r.mu.Lock()
				defer r.mu.Unlock()
				return r.pool[int(turn.Add(1))%len(r.pool)]
			}))
		}
	}
}

// churn moves the head n times, with re-orgs, and has every client follow it there and hop on the way.
func (r *rig) churn(n int) {
	r.t.Helper()
	for i := range n {
		for _, c := range r.clients {
			c.DropAfter(r.traffic.IntN(8))
		}
		if i%3 == 1 {
			r.head = r.traffic.Reorg(2, 3)
		} else {
			r.head = r.traffic.Move(3)
		}
		if i%2 == 0 || i == n-1 {
			r.await()
		}
	}
}

func (r *rig) await() {
	r.t.Helper()
	for _, c := range r.clients {
		c.Await(r.t, r.head)
	}
}

// verify checks every guarantee on what the clients got, which must include removals.
func (r *rig) verify() {
	r.t.Helper()
	removals, resumes := 0, 0
	for _, c := range r.clients {
		h := c.Verify(r.t, r.Oracle, r.head)
		resumes += len(h.Resumes)
		for _, it := range h.Items {
			if it.Removed {
				removals++
			}
		}
	}
	if removals == 0 || resumes == 0 {
		r.t.Fatalf("the clients saw %d removals and resumed %d times; the test needs both", removals, resumes)
	}
}

func (s *server) get(t testing.TB, addr, path string) (int, string) {
	t.Helper()
	status, body, err := testkit.HTTP(addr).Do(testkit.Context(t), http.MethodGet, path, nil)
	testkit.OK(t, err)
	return status, string(body)
}

// leader waits until just one of servers leads.
func (r *rig) leader(servers ...*server) (leader *server) {
	r.t.Helper()
	testkit.Await(r.t, func() error {
		n := 0
		for _, s := range servers {
			if _, text := s.get(r.t, s.admin, "/metrics"); strings.Contains(text, "\nethpush_cluster_leader 1\n") {
				leader, n = s, n+1
			}
		}
		if n != 1 {
			return fmt.Errorf("%d servers lead", n)
		}
		return nil
	})
	return leader
}

func (s *server) awaitNotReady(t testing.TB, reason string) {
	t.Helper()
	testkit.Await(t, func() error {
		if status, body := s.get(t, s.Addr, "/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(body, reason) {
			return fmt.Errorf("/readyz says %d %s; want 503 and %q", status, body, reason)
		}
		return nil
	})
}
