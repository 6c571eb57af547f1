package e2e

import (
	"flag"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

var (
	kills  = flag.Int("kills", 5, "the soak goes on until it has killed the server this often")
	reorgs = flag.Int("reorgs", 25, "and until one client has been walked back this often")
)

const deepestReorg = 64

// soak is the real binary between a real geth and clients that record all they
// get. Under `go test -race` the binary has the race detector too.
type soak struct {
	t       *testing.T
	chain   *testkit.Chain
	traffic *testkit.Traffic
	proxy   *nodes.Proxy
	server  *testkit.Process
	// The witness takes every update, so it is walked back by each re-org that it is there for.
	witness *guarantee.Client
	clients []*guarantee.Client
	// The list is edited in every round, and as the server is killed.
	list        *guarantee.List
	listClients []*guarantee.Client
	webhooks    *guarantee.Webhooks
	final       testkit.Block
	// startTime is how long the server first took to listen, which the race detector makes much longer.
	startTime time.Duration

	kills, killsAfter2xx, stops, outages, stalls int
}

// TestSoak is short by default; `make soak` runs it at length. go test's -timeout bounds it.
func TestSoak(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	began := time.Now()
	s := newSoak(t)
	var walks walkCounter
	for round := 0; s.kills < *kills || walks.count < *reorgs; round++ {
		s.round(round)
		walks.update(s.witness.History().Items)
		if round%100 == 99 {
			t.Logf("after %s: %d kills, %d re-orgs", time.Since(began).Round(time.Second), s.kills, walks.count)
		}
	}

	s.proxy.SetOutage(false)
	head := s.traffic.Extend(deepestReorg + 1)
	s.chain.SetSafe(head)
	s.chain.SetFinalized(head)
	var items, removals, resumes int
	for _, client := range append(s.clients, s.witness) {
		client.Wake()
		end := head
		if depth, is := client.History().Query.Options["finality"].(int); is {
			end = s.chain.Chain().GetBlockByNumber(head.NumberU64() - uint64(depth))
		}
		h := client.Verify(t, s.chain.Oracle, end)
		client.Stop()
		items, resumes = items+len(h.Items), resumes+len(h.Resumes)
		for _, it := range h.Items {
			if !it.Removed {
				continue
			}
			if removals++; h.Query.Options["finality"] == "finalized" {
				t.Fatalf("a finalized item was removed: %s", it)
			}
		}
	}
	s.list.Verify(t, s.server.Addr, s.chain, s.traffic, head, slices.Concat(s.listClients, s.webhooks.OfList)...)
	s.webhooks.Verify(t, s.chain, 0)
	testkit.OK(t, guarantee.Balanced(s.clients[0].History().Items, s.witness.History().Items))
	t.Logf("seed %d, %s, no violation", *seed, time.Since(began).Round(time.Second))
	t.Logf("faults: %d kill -9, %d of them just after a 2xx, %d SIGTERM, %d upstream outages, %d stalls", s.kills, s.killsAfter2xx, s.stops, s.outages, s.stalls)
	t.Logf("chain: %d blocks high, %d re-orgs up to %d deep; the witness was walked back %d times, up to %d blocks",
		head.NumberU64(), s.traffic.Reorgs, s.traffic.Deepest, walks.count, walks.deepest)
	t.Logf("checked: %d clients, %d items, %d of them removals, %d resumptions", len(s.clients)+1, items, removals, resumes)
	t.Logf("and %d clients of a list that had %d additions", len(s.listClients), len(s.list.Batches()))
}

func newSoak(t *testing.T) *soak {
	s := &soak{t: t, chain: testkit.NewChain(t, devnet.Config{})}
	s.traffic, s.proxy, s.final = testkit.NewTraffic(s.chain, *seed), nodes.NewProxy(t, s.chain.WSURL()), s.chain.Head()
	s.chain.SetSafe(s.final)
	s.chain.SetFinalized(s.final)
	s.server = testkit.NewProcess(t, "serve", "--upstream", s.proxy.WSURL(), "--data-dir", t.TempDir(), "--webhook-allow", "127.0.0.1")
	s.server.Binary = testkit.RaceBinary(t)
	began := time.Now()
	s.server.Start()
	s.server.AwaitListening()
	s.startTime = time.Since(began)
	testkit.AwaitHead(t, s.server.Addr, s.final)

	at := guarantee.At(s.server.Addr)
	s.witness = guarantee.Record(t, testkit.WebSocket, allUpdates, at)
	for i, q := range []testkit.Query{
		allTransfers, s.traffic.TransferQuery(), allTransfers.With("finality", "finalized"),
		allReceipts, allUpdates, allUpdates, allReceipts,
		allUpdates.With("finality", "finalized"), allReceipts.With("finality", "finalized"),
		allReceipts.With("finality", 3), allUpdates.With("finality", 3),
		s.traffic.Query(), s.traffic.Query(), s.traffic.Query().With("progress", 1), s.traffic.TransferQuery().ByLists(t, s.server.Addr),
	} {
		s.clients = append(s.clients, guarantee.Record(t, transport(i), q, at))
	}
	s.list = guarantee.NewList(t, s.server.Addr, "deposits")
	s.listClients = recordList(t, s.list, 0, at)
	s.webhooks = guarantee.RecordWebhooks(t, s.server.Addr, s.traffic, s.list)
	s.traffic.Extend(deepestReorg)
	return s
}

// round makes a few head moves with a fault among them, and waits for the witness.
func (s *soak) round(n int) {
	random := s.traffic
	everyone := slices.Concat(s.clients, s.listClients)
	s.disturb(everyone[random.IntN(len(everyone))])
	if random.IntN(3) == 0 {
		s.webhooks.FailOne(random)
	}
	s.list.Churn(s.t, s.server.Addr, random)
	if n%50 == 1 {
		random.Reorg(deepestReorg, deepestReorg+1)
	} else {
		s.move()
	}
	switch fault := random.IntN(100); {
	case n%25 == 2:
		s.webhooks.Witness.KillAfter2xx(s.t, s.server, func() { random.Extend(1) })
		s.kills, s.killsAfter2xx = s.kills+1, s.killsAfter2xx+1
		random.Reorg(2, 3)
		s.server.Start()
		s.server.AwaitListening()
	case fault < 18:
		s.kill()
		for range random.IntN(3) {
			s.move()
		}
		if s.server.Start(); fault < 4 { // again, as it starts up or catches up
			time.Sleep(2 * s.startTime * time.Duration(random.IntN(100)) / 100)
			s.kill()
			s.server.Start()
		}
		s.server.AwaitListening()
	case fault < 20:
		s.server.Signal(syscall.SIGTERM)
		testkit.Equal(s.t, "the exit code", []int{s.server.Wait()}, 0)
		s.stops++
		s.move()
		s.server.Start()
		s.server.AwaitListening()
	case fault < 28:
		s.jitter()
		s.proxy.SetOutage(true)
		s.move()
		time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
		s.proxy.SetOutage(false)
		s.outages++
	case fault < 45:
		s.jitter()
		s.move()
	default:
		s.witness.Await(s.t, s.chain.Head())
		s.finalize()
		return
	}
	// The head may be back below the server's on the server's own branch, which looks like a node that lags.
	s.witness.Await(s.t, random.Extend(1))
	s.finalize()
}

// move is mostly shallow, as re-orgs are.
func (s *soak) move() {
	switch n := s.traffic.IntN(100); {
	case n < 3:
		s.traffic.Move(deepestReorg)
	case n < 15:
		s.traffic.Move(16)
	default:
		s.traffic.Move(3)
	}
}

// jitter lets a fault strike at some point in the server's work on the last move.
func (s *soak) jitter() { time.Sleep(time.Duration(s.traffic.IntN(20_000)) * time.Microsecond) }

func (s *soak) kill() {
	var editing sync.WaitGroup
	defer editing.Wait()
	ctx := testkit.Context(s.t)
	editing.Go(func() { _, _ = s.list.Add(ctx, s.server.Addr, 2000) }) // the list's checker is told whether it was acknowledged
	s.jitter()
	if !s.server.Running() {
		s.t.Fatal("the server has exited by itself")
	}
	s.server.Kill()
	s.kills++
}

func (s *soak) disturb(client *guarantee.Client) {
	switch s.traffic.IntN(4) {
	case 0:
		client.Stall()
		s.stalls++
	case 1:
		client.DropAfter(s.traffic.IntN(20))
		fallthrough
	default:
		client.Wake()
	}
}

// finalize keeps the finalized block just out of the deepest re-org's reach.
func (s *soak) finalize() {
	if head := s.chain.Head().NumberU64(); head > s.final.NumberU64()+deepestReorg {
		s.final = s.chain.Chain().GetBlockByNumber(head - deepestReorg)
		s.chain.SetSafe(s.final)
		s.chain.SetFinalized(s.final)
	}
}

// walkCounter counts the runs of removals in a growing history.
type walkCounter struct {
	count, deepest int
	seen           int
	top            uint64 // the block at which the present run began, or 0
}

func (w *walkCounter) update(items []testkit.Item) {
	for _, it := range testkit.WithoutMarkers(append([]testkit.Item(nil), items[w.seen:]...)) {
		if !it.Removed {
			w.top = 0
			continue
		}
		if w.top == 0 {
			w.top = it.Number
			w.count++
		}
		w.deepest = max(w.deepest, int(w.top-it.Number)+1)
	}
	w.seen = len(items)
}
