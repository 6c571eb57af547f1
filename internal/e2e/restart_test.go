package e2e

import (
	"slices"
	"syscall"
	"testing"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

func TestKilledServerSleepsThroughAReorg(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	server := testkit.Serve(t, chain.WSURL())
	testkit.AwaitHead(t, server.Addr, chain.Head())
	type reader struct {
		query        testkit.Query
		polled, idle *testkit.Feed
		cursor       string
	}
	var readers []*reader
	for _, q := range []testkit.Query{allReceipts, allUpdates} {
		polled := testkit.Polling.Open(t, server.Addr, q.With("includeCursor", true))
		readers = append(readers, &reader{query: q, polled: polled, idle: testkit.Polling.Open(t, server.Addr, q)})
	}
	before := chain.Grow(3, busy...)
	for _, r := range readers {
		r.cursor = last(r.polled.Expect(t, chain.Want(r.query, before...)...)).Cursor
	}

	server.Kill()
	after := chain.Branch(before[0], 4, busy...)
	chain.Move(last(after))
	server.Start()
	server.AwaitListening()
	testkit.AwaitHead(t, server.Addr, chain.Head())

	for _, r := range readers {
		want := slices.Concat(testkit.Removals(chain.Want(r.query, before[1:]...)), chain.Want(r.query, after...))
		r.polled.Expect(t, want...)
		testkit.WebSocket.Open(t, server.Addr, r.query.With("cursor", r.cursor)).Expect(t, want...)
		r.idle.Expect(t, chain.Want(r.query, append(before[:1:1], after...)...)...)
	}
}

func TestSIGTERMClosesSocketsWith1012(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	server := testkit.Serve(t, chain.WSURL())
	testkit.AwaitHead(t, server.Addr, chain.Head())
	feed, bare := testkit.WebSocket.Open(t, server.Addr, allReceipts), testkit.Connect(t, server.Addr)
	testkit.OK(t, testkit.Call(t.Context(), bare, nil, "ethpush_status"))
	server.Signal(syscall.SIGTERM)
	for _, feed := range []*testkit.Feed{feed, bare.Feed("none")} {
		_, err := feed.Next(testkit.Context(t))
		if code, _ := testkit.Closed(err); code != 1012 {
			t.Errorf("got %v, want close code 1012", err)
		}
	}
	testkit.Equal(t, "the exit code", []int{server.Wait()}, 0)
}

func TestDowntimeLongerThanTheNodeKeepsState(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	// The server's node is pruned. Its twin keeps all state, to be the oracle.
	archive, pruned := testkit.NewChain(t, devnet.Config{}), testkit.NewChain(t, devnet.Config{Pruned: true})
	grow := func(n int) []testkit.Block {
		blocks := archive.Grow(n, busy[0])
		for _, block := range blocks {
			testkit.OK(t, pruned.Insert(block))
			pruned.Move(block)
		}
		return blocks
	}
	proxy := nodes.NewProxy(t, pruned.WSURL())
	r := inprocess.Serve(t, pruned, app.Config{Upstream: upstream.Config{URLs: []string{proxy.WSURL()}}})
	r.Chain = archive
	transports := []testkit.Transport{testkit.WebSocket, testkit.Polling}
	q := allUpdates.With("progress", 3600)
	var receipts, updates []*testkit.Feed
	for _, tr := range transports {
		receipts, updates = append(receipts, tr.Open(t, r.Addr, allReceipts)), append(updates, tr.Open(t, r.Addr, q))
	}
	start, before := r.Head(), grow(2)
	r.Sync()

	proxy.SetOutage(true)
	during := grow(140)
	proxy.SetOutage(false)
	r.Sync()
	lost := slices.IndexFunc(during, func(b testkit.Block) bool { return pruned.Chain().HasState(archive.Block(b.ParentHash()).Root()) })
	if lost < 2 {
		t.Fatalf("the node lacks the parent's state for %d blocks", lost)
	}
	gap := []string{"from", hexNumber(during[0]), "to", hexNumber(during[lost-1])}

	for i, tr := range transports {
		receipts[i].Expect(t, r.Want(allReceipts, slices.Concat(before, during)...)...)
		// Every match before the trouble comes first, and a marker.
		marker := last(updates[i].Expect(t, append([]testkit.Item{testkit.End(start)}, marked(r, q, before...)...)...))
		testkit.Equal(t, "the error", []int{ended(t, tr, updates[i])}, -32002)

		reply := refused(t, tr, r.Addr, q.With("cursor", marker.Cursor), -32002, gap...)
		past := reply.Detail("cursor")
		tr.Open(t, r.Addr, allUpdates.With("cursor", past)).Expect(t, r.Want(q, during[lost:]...)...)
		if tr == testkit.Polling {
			_, err := updates[i].Poll(t.Context())
			refusal(t, err, -32002, gap...)
			testkit.Same(t, testkit.WithoutMarkers(testkit.Must(updates[i].Poll(t.Context(), past))), r.Want(q, during[lost:]...))
		}
	}
}

func TestRetain(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	chain := testkit.NewChain(t, devnet.Config{})
	server := testkit.Serve(t, chain.WSURL(), "--retain", "1s")
	start := chain.Head()
	testkit.AwaitHead(t, server.Addr, start)
	idle := testkit.Polling.Open(t, server.Addr, allReceipts)
	var old []string // a cursor in an abandoned block, and one in a canonical block
	for range 2 {
		testkit.AwaitHead(t, server.Addr, chain.Move(chain.On(start, busy...)))
		old = append(old, testkit.WebSocket.Open(t, server.Addr, allReceipts.With("fromBlock", 1)).Take(t, 1)[0].Cursor)
	}
	blocks := chain.Grow(270, busy[0])
	testkit.AwaitHead(t, server.Addr, chain.Head())
	kept := blocks[len(blocks)-256:]
	oldest := []string{"oldest", hexNumber(kept[0])}

	_, err := idle.Poll(t.Context())
	refusal(t, err, 4444, oldest...)
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		for _, cursor := range old {
			refused(t, tr, server.Addr, allReceipts.With("cursor", cursor), 4444, oldest...)
		}
		for _, q := range []testkit.Query{allReceipts, allUpdates} {
			refused(t, tr, server.Addr, q.With("fromBlock", kept[0].NumberU64()-1), 4444, oldest...)
			tr.Open(t, server.Addr, q.With("fromBlock", "earliest")).Expect(t, chain.Want(q, kept...)...)
		}
	})
}
