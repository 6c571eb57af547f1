package cluster_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestNATSGoesAwayAndLosesThings(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r, broker := newRig(t, 6), natstest.Start(t, "-js")
	r.three("--nats", broker.URL)
	r.record(testkit.WebSocket)
	r.churn(2)

	t.Log("away")
	filter := testkit.Polling.Open(t, r.servers[0].Addr, receipts)
	broker.Kill()
	for _, s := range r.servers {
		s.awaitNotReady(t, "NATS is out of reach")
	}
	kept := receipts.With("fromBlock", r.head.NumberU64()).With("progress", 0)
	testkit.WebSocket.Open(t, r.servers[1].Addr, kept).Until(t, r.head)
	if _, err := filter.Poll(testkit.Context(t)); testkit.Code(err) != -32603 {
		t.Fatalf("a poll without NATS gave %v; want -32603, to try again", err)
	}
	r.head = r.Add(testkit.Pay(0, testkit.Addr(1), 1))
	broker.Restart()
	r.use(r.servers...)
	filter.Expect(t, r.Want(receipts, r.head)...)

	// A client gets a block that is then abandoned. Only the journals have it from here on.
	stray := func() (cursor string, want []testkit.Item) {
		feed := testkit.WebSocket.Open(t, r.leader(r.servers...).Addr, updates.With("includeCursor", true))
		gone := r.Add(testkit.Pay(0, testkit.Addr(2), 2))
		got := feed.Expect(t, r.Want(updates, gone)...)
		branch := r.Branch(r.head, 2, testkit.Pay(1, testkit.Addr(2), 3))
		r.head = r.Move(branch[1])
		r.await()
		return got[len(got)-1].Cursor, slices.Concat(testkit.Removals(got), r.Want(updates, branch...))
	}
	resumesOnANewServer := func(cursor string, want []testkit.Item) {
		t.Helper()
		fresh := testkit.Serve(t, r.WSURL(), "--nats", broker.URL)
		defer fresh.Kill()
		testkit.AwaitReady(t, fresh.Addr)
		testkit.WebSocket.Open(t, fresh.Addr, updates.With("cursor", cursor)).Expect(t, want...)
	}

	t.Log("tail lost")
	rollBack := broker.Backup()
	r.use(r.servers...)
	cursor, want := stray()
	rollBack()
	r.head = r.Add()
	r.await()
	r.use(r.servers...)
	resumesOnANewServer(cursor, want)

	t.Log("deleted")
	cursor, want = stray()
	js := broker.JetStream()
	testkit.OK(t, js.DeleteStream(testkit.Context(t), journalStream))
	testkit.OK(t, js.DeleteStream(testkit.Context(t), filterStream))
	r.head = r.Add()
	r.await()
	r.use(r.servers...)
	resumesOnANewServer(cursor, want)
	if _, err := filter.Poll(testkit.Context(t)); testkit.Code(err) != -32000 {
		t.Fatalf("a poll of a deleted filter gave %v; want filter not found", err)
	}
	r.record(testkit.Polling)
	r.churn(3)
	r.verify()
}

func TestBlockOf20MB(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r, broker := newRig(t, 7), natstest.Start(t, "-js")
	proxy := nodes.NewProxy(t, r.HTTPURL())
	r.use(r.serve(proxy.WSURL(), "--nats", broker.URL, "--account-source", "off"))
	r.use(r.serve(proxy.WSURL(), "--nats", broker.URL, "--account-source", "off"))

	// Gas keeps a real block smaller than this, so the receipts get a field that won't compress.
	const count = 10
	noise := make([]byte, 20<<20/count*3/4)
	var fields []string
	for range count {
		rand.Read(noise)
		fields = append(fields, base64.StdEncoding.EncodeToString(noise))
	}
	proxy.SetFault(nodes.Edit("eth_getBlockReceipts", func(c *nodes.Call) {
		for _, field := range fields {
			c.Result = bytes.Replace(c.Result, []byte(`{"blockHash"`), []byte(`{"noise":"`+field+`","blockHash"`), 1)
		}
	}))
	follower := r.without(r.leader(r.servers...))[0]
	feed := testkit.WebSocket.Open(t, follower.Addr, receipts)
	r.Add(slices.Repeat([]testkit.Tx{testkit.Pay(0, testkit.Addr(1), 1)}, count)...)
	for i := range count {
		if feed.Take(t, 1)[0].Fields()["noise"] != fields[i] {
			t.Fatalf("receipt %d has lost its large field", i)
		}
	}
	js := broker.JetStream()
	stream, err := js.Stream(testkit.Context(t), journalStream)
	testkit.OK(t, err)
	if size, limit := stream.CachedInfo().State.Bytes, js.Conn().MaxPayload(); size < 15<<20 || limit != 1<<20 {
		t.Errorf("the stream holds %d bytes, with a payload limit of %d", size, limit)
	}
}

func TestPollsAtOnceShareAFilterOf100000Entries(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r := newRig(t, 8)
	r.three("--nats", natstest.Start(t, "-js").URL, "--max-poll-items", "2")
	q := testkit.Query{Stream: testkit.Receipts, Addresses: make([]testkit.Entry, 100_000)}
	for i := range q.Addresses {
		q.Addresses[i].To = common.BytesToAddress(fmt.Append(nil, "wallet ", i))
	}
	filter := testkit.Polling.Open(t, r.servers[0].Addr, q)
	var txs []testkit.Tx
	paid := receipts // as much of q as matters, since the oracle is slow
	for _, i := range []int{0, 33_333, 66_666, 99_999} {
		txs = append(txs, testkit.Pay(0, q.Addresses[i].To, 1), testkit.Pay(1, testkit.Addr(2), 1))
		paid.Addresses = append(paid.Addresses, q.Addresses[i])
	}
	want := r.Want(paid, r.Grow(15, txs...)...)
	for _, s := range r.servers {
		testkit.AwaitHead(t, s.Addr, r.Head())
	}

	got := make([][]testkit.Item, 2*len(r.servers))
	var pollers sync.WaitGroup
	for i := range got {
		feed, ctx := *filter, testkit.Context(t)
		feed.Conn = testkit.HTTP(r.servers[i%len(r.servers)].Addr)
		pollers.Go(func() {
			for ctx.Err() == nil {
				items, err := feed.Poll(ctx)
				if got[i] = append(got[i], items...); err == nil && len(items) == 0 {
					return
				}
			}
		})
	}
	pollers.Wait()
	byText := func(a, b testkit.Item) int { return strings.Compare(a.Text(), b.Text()) }
	if len(want) != 60 {
		t.Fatalf("the oracle has %d matches", len(want))
	}
	testkit.Same(t, slices.SortedFunc(slices.Values(slices.Concat(got...)), byText), slices.SortedFunc(slices.Values(want), byText))

	var removed bool
	testkit.OK(t, testkit.Call(testkit.Context(t), testkit.HTTP(r.servers[1].Addr), &removed, "eth_uninstallFilter", filter.ID))
	if _, err := filter.Poll(testkit.Context(t)); !removed || testkit.Code(err) != -32000 {
		t.Errorf("uninstalling at another server gave %v, and the next poll %v", removed, err)
	}
}
