package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

// The longest wait, in seconds. The tests give up before it, so a read that only ran out of time fails them.
const longestWait = 60

func beforeTheWaitEnds(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), (longestWait-5)*time.Second)
	t.Cleanup(cancel)
	return ctx
}

// pendingRead waits for a read's reply.
type pendingRead func() (testkit.Page, error)

func startRead(t *testing.T, conn testkit.Conn, q testkit.Query) pendingRead {
	ctx := beforeTheWaitEnds(t)
	read := sync.OnceValues(func() (testkit.Page, error) { return testkit.TryRead(ctx, conn, q.Stream, q.Params()...) })
	go read() //nolint:errcheck // the caller gets the same results
	return read
}

func (read pendingRead) page(t *testing.T) testkit.Page {
	t.Helper()
	page, err := read()
	testkit.OK(t, err)
	return page
}

func (read pendingRead) failure() error {
	_, err := read()
	return err
}

func newRigWithMetrics(t *testing.T) *inprocess.Rig {
	return inprocess.Serve(t, testkit.NewChain(t, devnet.Config{}), app.Config{Admin: testkit.FreeAddr(t)})
}

// startWaiting returns once a read is the only one that the server holds.
func startWaiting(t *testing.T, r *inprocess.Rig, q testkit.Query) pendingRead {
	t.Helper()
	awaitMetric(t, r.Server, "waiting_reads", 0)
	read := startRead(t, testkit.HTTP(r.Addr), q.With("wait", longestWait))
	awaitMetric(t, r.Server, "waiting_reads", 1)
	return read
}

func TestAWaitEndsWithAMatchOrARemoval(t *testing.T) {
	t.Parallel()
	r := newRigWithMetrics(t)
	for _, q := range []testkit.Query{
		{Stream: testkit.Receipts, Addresses: []testkit.Entry{{From: bob}}},
		{Stream: testkit.Updates, Accounts: of(testkit.Token)},
		{Stream: testkit.Transfers, Kinds: []string{"erc20"}},
		{Stream: testkit.Logs, Loggers: of(testkit.Token)},
	} {
		t.Log(q)
		read := startWaiting(t, r, q)
		r.Extend(payStranger)
		fork := r.Follow(r.On(r.Block(r.Head().ParentHash()), payStranger)) // nor does a re-org with no match end it
		match := r.Extend(busy...)
		page := read.page(t)
		samePage(t, page, r.Want(q, match), match, noMore)

		read = startWaiting(t, r, q.With("cursor", page.Cursor))
		r.Follow(r.On(fork))
		testkit.Same(t, read.page(t).Items, testkit.Removals(r.Want(q, match)))
	}
}

func TestAWokenReadKeepsToItsLimit(t *testing.T) {
	t.Parallel()
	r := newRigWithMetrics(t)
	genesis, read := r.Head(), startWaiting(t, r, toStranger.With("limit", 2))
	block := r.Extend(payStranger, payStranger, payStranger)
	want := r.Want(toStranger, block)
	samePage(t, read.page(t), want[:2], genesis, more)
	expectPage(t, r, toStranger.With("cursor", read.page(t).Cursor).With("wait", longestWait), want[2:], block, noMore)
}

func TestAWaitEndsWhenFinalityReachesAMatch(t *testing.T) {
	t.Parallel()
	r := newRigWithMetrics(t)
	for _, key := range []string{"finality", "toBlock"} {
		finalize(t, r, r.Head())
		read := startWaiting(t, r, toStranger.With(key, "finalized"))
		empty, match := r.Add(), r.Add(payStranger)
		r.Extend(payStranger)
		finalize(t, r, empty)
		finalize(t, r, match)
		samePage(t, read.page(t), r.Want(toStranger, match), match, noMore)
	}

	r.Extend()
	read := startWaiting(t, r, toStranger.With("finality", 1))
	match := r.Extend(payStranger)
	r.Extend(payStranger)
	samePage(t, read.page(t), r.Want(toStranger, match), match, noMore)
}

func TestAWaitForBlocksBeyondTheHead(t *testing.T) {
	t.Parallel()
	r := newRigWithMetrics(t)
	read := startWaiting(t, r, toStranger.With("toBlock", 2))
	r.Extend()
	second := r.On(r.Head())
	r.Follow(r.On(second, payStranger))
	samePage(t, read.page(t), nil, second, noMore)

	future := toStranger.With("fromBlock", 6)
	early := testkit.Read(t, r.Addr, future)
	if len(early.Items) > 0 || early.More {
		t.Fatalf("before its first block, a read got %+v", early)
	}
	read = startWaiting(t, r, future)
	r.Extend(payStranger)
	r.Extend(payStranger)
	sixth := r.Extend(payStranger)
	samePage(t, read.page(t), r.Want(future, sixth), sixth, noMore)
	expectPage(t, r, toStranger.With("cursor", early.Cursor), r.Want(future, sixth), sixth, noMore)
}

func TestAWaitFollowsItsList(t *testing.T) {
	t.Parallel()
	r := newRigWithMetrics(t)
	q := allReceipts.With("addresses", "list:deposits")
	testkit.AddToList(t, r.Addr, "deposits")
	read := startWaiting(t, r, q)
	testkit.AddToList(t, r.Addr, "deposits", stranger)
	paid := r.Extend(busy[0], payStranger)
	samePage(t, read.page(t), r.Want(toStranger, paid), paid, noMore)

	read = startWaiting(t, r, q)
	testkit.Result[bool](t, r.Addr, "ethpush_deleteList", "deposits")
	testkit.Contains(t, refusal(t, read.failure(), api.CodeNotFound).Message, "list not found")
}

func TestAMarkerThatFallsDueEndsAWait(t *testing.T) {
	t.Parallel()
	r := newRigWithMetrics(t)
	for _, seconds := range []float64{0, 0.2} {
		q := toStranger.With("progress", seconds)
		read := startWaiting(t, r, q.With("cursor", testkit.Read(t, r.Addr, q).Cursor))
		block := r.Extend(busy...)
		samePage(t, read.page(t), marked(r, q, block), block, noMore)
	}

	q := toStranger.With("progress", 3600)
	read := startWaiting(t, r, q.With("cursor", testkit.Read(t, r.Addr, q).Cursor))
	r.Extend(busy...)
	match := r.Extend(payStranger)
	samePage(t, read.page(t), marked(r, q, match), match, noMore)
}

func TestAWaitThatEndsWithNothingHasPassedTheBlocksThatCame(t *testing.T) {
	t.Parallel()
	r := newRigWithMetrics(t)
	start := r.Head()
	q := expectPage(t, r, toStranger.With("wait", 0.05), nil, start, noMore)

	read := startWaiting(t, r, q)
	r.Extend(busy...)
	head := r.Extend(busy...)
	atHead := testkit.Read(t, r.Addr, toStranger).Cursor
	r.Stop()
	samePage(t, read.page(t), nil, head, noMore)
	testkit.Equal(t, "the cursor", []string{read.page(t).Cursor}, atHead)
}

func TestAWaitOverASocket(t *testing.T) {
	t.Parallel()
	r := newRigWithMetrics(t)
	socket := testkit.Connect(t, r.Addr)
	read := startRead(t, socket, toStranger.With("wait", longestWait))
	awaitMetric(t, r.Server, "waiting_reads", 1)
	match := r.Extend(payStranger)
	samePage(t, read.page(t), r.Want(toStranger, match), match, noMore)
}

func TestWaitsInABatch(t *testing.T) {
	t.Parallel()
	r := newRigWithMetrics(t)
	send := func(queries ...testkit.Query) func() []testkit.Page {
		var batch []any
		for i, q := range queries {
			batch = append(batch, map[string]any{"jsonrpc": "2.0", "id": i, "method": "ethpush_read", "params": append([]any{q.Stream}, q.Params()...)})
		}
		ctx, body := beforeTheWaitEnds(t), make(chan []byte, 1)
		go func() {
			_, reply, _ := testkit.HTTP(r.Addr).Do(ctx, http.MethodPost, "/", testkit.Must(json.Marshal(batch)))
			body <- reply
		}()
		return func() (pages []testkit.Page) {
			var replies []testkit.Reply
			testkit.OK(t, json.Unmarshal(<-body, &replies))
			for _, reply := range replies {
				pages = append(pages, testkit.Must(testkit.ParsePage(reply.Result)))
			}
			testkit.Equal(t, "the replies", []int{len(pages)}, len(queries))
			return pages
		}
	}

	// One after another, these would wait for 200 s.
	many := make([]testkit.Query, 400)
	for i := range many {
		many[i] = toStranger.With("wait", 0.5)
	}
	for _, page := range send(many...)() {
		samePage(t, page, nil, r.Head(), noMore)
	}

	receipts, logs := allReceipts.With("fromBlock", 1).With("wait", longestWait), allLogs.With("fromBlock", 1).With("wait", longestWait)
	replies := send(receipts, logs)
	awaitMetric(t, r.Server, "waiting_reads", 1)
	block := r.Extend(busy...)
	pages := replies()
	samePage(t, pages[0], r.Want(receipts, block), block, noMore)
	samePage(t, pages[1], r.Want(logs, block), block, noMore)
}
