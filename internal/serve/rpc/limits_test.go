package rpc_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/streams/accounts"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func padded(size int) string { return status + strings.Repeat(" ", size-len(status)) }

func slots(n int) string { return `{"storageSlots":` + batchOf(n, `"0x1"`) + "}" }

func newFilter(params string) string { return request("eth_newStorageUpdateFilter", "["+params+"]") }

func withID(method, id string) string { return request(method, `["`+id+`"]`) }

// These run at the defaults, which the protocol fixes.
func TestLimitsOnOneRequest(t *testing.T) {
	testkit.SkipIfShort(t)
	r := newRig(t, rpc.Options{})
	nested := func(depth int) string {
		return status[:len(status)-1] + `,"x":` + strings.Repeat("[", depth-1) + `"\"[[["` + strings.Repeat("]", depth-1) + "}"
	}
	for flag, c := range map[string]struct {
		most int
		make func(int) string
	}{
		"max-request-bytes":  {8 << 20, padded},
		"max-batch-length":   {1000, func(n int) string { return batchOf(n, status) }},
		"max-json-depth":     {64, nested},
		"max-filter-entries": {100_000, func(n int) string { return newFilter(slots(n-1) + `,"` + testkit.Token.Hex() + `"`) }},
	} {
		for _, send := range []func(string) string{func(s string) string { return r.post(s) }, r.socket().call} {
			accepted(t, send(c.make(c.most)))
			r.refused(send(c.make(c.most+1)), flag)
		}
	}
	socket := r.socket()
	accepted(t, socket.call(batchOf(999, subscribe)))
	last := result[string](t, socket.call(subscribe))
	r.refused(socket.call(subscribe), "max-subscriptions")
	r.refused(socket.call(request("eth_subscribe", `["newPendingTransactions"]`)), "max-subscriptions")
	accepted(t, socket.call(withID("eth_unsubscribe", last)))
	accepted(t, socket.call(subscribe))
}

func TestAnOversizedRequestIsRefusedBeforeItHasArrived(t *testing.T) {
	r := limited(t, quota.Limits{quota.RequestBytes: 100})
	const post = "POST / HTTP/1.1\r\nHost: localhost\r\n"
	for _, sent := range []string{
		post + "Content-Length: 1000000000\r\n\r\n",
		post + "Transfer-Encoding: chunked\r\n\r\n65\r\n" + padded(101) + "\r\n",
	} {
		code, body := connect(t, r.Addr).write(sent).response()
		if r.refused(body, "max-request-bytes"); code != http.StatusRequestEntityTooLarge {
			t.Errorf("got HTTP %d", code)
		}
	}
	half := make([]byte, 51)
	for _, sent := range []string{
		masked(text(padded(1000)))[:20],
		masked(ws.NewFrame(ws.OpText, false, half), ws.NewFrame(ws.OpContinuation, false, half)),
	} {
		socket := r.socket().write(sent)
		r.refused(socket.expect(ws.OpText), "max-request-bytes")
		testkit.Contains(t, socket.closedWith(1009), "--max-request-bytes")
	}
}

func TestFragmentsAreNotEndless(t *testing.T) {
	r := limited(t, quota.Limits{quota.Fragments: 10})
	socket := r.socket()
	accepted(t, socket.write(masked(fragments(status, 10)...)).expect(ws.OpText))
	r.refused(socket.write(masked(fragments(status, 11)...)).expect(ws.OpText), "max-fragments")
	socket.closedWith(1008)
}

func TestSlowRequestsAreCutOffButSlowAnswersAreNot(t *testing.T) {
	testkit.SkipIfShort(t)
	const timeout = time.Second
	r := timed(t, quota.Timeouts{quota.ReadTimeout: timeout})
	idle := r.socket()
	accepted(t, idle.call(status))
	headers := connect(t, r.Addr).write("POST / HTTP/1.1\r\nHost: localhost\r\n")
	body := connect(t, r.Addr).write("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
	frame := r.socket().write(masked(text(status))[:10])

	r.node.SetFault(func(x *nodes.Exchange) {
		if x.Find("eth_gasPrice") != nil {
			x.Delay(2 * timeout)
		}
	})
	accepted(t, r.post(request("eth_gasPrice", "[]")))
	accepted(t, idle.call(status))

	_, err := io.ReadAll(headers)
	testkit.OK(t, err)
	_, reply := body.response()
	r.refused(reply, "read-timeout")
	r.refused(frame.expect(ws.OpText), "read-timeout")
	frame.closedWith(1008)
}

func TestEntriesAndFiltersAreCountedTogetherAndGivenBack(t *testing.T) {
	r := limited(t, quota.Limits{quota.TotalEntries: 10, quota.Filters: 2})
	watch := func(n int) string { return request("eth_subscribe", `["accountUpdate",`+slots(n)+"]") }
	first := result[string](t, r.post(newFilter(slots(3))))
	accepted(t, r.post(newFilter(slots(3))))
	r.Restart() // the stored filters still count
	r.refused(r.post(newFilter("")), "max-filters")

	socket := r.socket()
	r.refused(socket.call(watch(5)), "max-total-entries")
	accepted(t, socket.call(watch(4)))
	accepted(t, r.post(withID("eth_uninstallFilter", first)))
	r.refused(r.post(newFilter(slots(4))), "max-total-entries")
	testkit.OK(t, socket.Close())
	r.awaitMetric("ethpush_connections", is(0))
	testkit.Await(t, func() error {
		if reply := r.post(newFilter(slots(7))); strings.Contains(reply, "error") {
			return fmt.Errorf("got %s", reply)
		}
		return nil
	})
}

func TestAPollIsBoundedAndTheRestComesWithTheNext(t *testing.T) {
	payments := slices.Repeat([]testkit.Tx{testkit.Pay(0, testkit.Addr(1), 1)}, 7)
	for name, c := range map[string]struct {
		limits quota.Limits
		sizes  []int
	}{
		"items":            {quota.Limits{quota.PollItems: 6}, []int{6, 6, 2, 0}},
		"as many as fit":   {quota.Limits{quota.PollItems: 14}, []int{14, 0}},
		"bytes":            {quota.Limits{quota.PollBytes: 6000}, []int{5, 5, 4, 0}},
		"less than anyone": {quota.Limits{quota.PollBytes: 1}, append(slices.Repeat([]int{1}, 14), 0)},
	} {
		t.Run(name, func(t *testing.T) {
			r, q := limited(t, c.limits), testkit.Query{Stream: testkit.Receipts}
			feed := testkit.Polling.Open(t, r.Addr, q)
			blocks := r.chain.Grow(2, payments...)
			testkit.AwaitHead(t, r.Addr, blocks[1])
			var all []testkit.Item
			for i, want := range c.sizes {
				items, err := feed.Poll(testkit.Context(t))
				if all = append(all, items...); err != nil || len(items) != want {
					t.Fatalf("poll %d got %d items, %v; want %d", i, len(items), err, want)
				}
			}
			testkit.Same(t, all, r.chain.Want(q, blocks...))
		})
	}
}

func TestABatchStopsAtItsReplyLimitAndLosesNoPoll(t *testing.T) {
	r := limited(t, quota.Limits{quota.BatchReplyBytes: 1500})
	var polls []string
	for range 3 {
		polls = append(polls, withID("eth_getFilterChanges", result[string](t, r.post(request("eth_newTransactionReceiptFilter", "[]")))))
	}
	testkit.AwaitHead(t, r.Addr, r.chain.Add(testkit.Pay(0, testkit.Addr(1), 1)))
	var replies []json.RawMessage
	testkit.OK(t, json.Unmarshal([]byte(r.post("["+strings.Join(polls, ",")+"]")), &replies))
	r.refused(string(replies[2]), "max-batch-reply-bytes")
	for _, reply := range []string{string(replies[0]), string(replies[1]), r.post(polls[2])} {
		if receipts := result[[]any](t, reply); len(receipts) != 1 {
			t.Errorf("got %s; want the receipt", reply)
		}
	}
}

func TestAFilterExpiresOnlyWhenIdle(t *testing.T) {
	testkit.SkipIfShort(t)
	r := timed(t, quota.Timeouts{quota.FilterTimeout: 3 * time.Second})
	used := withID("eth_getFilterChanges", result[string](t, r.post(newFilter(""))))
	idle := withID("eth_getFilterChanges", result[string](t, r.post(newFilter(""))))
	r.awaitMetric("ethpush_http_filters", func(n float64) bool {
		accepted(t, r.post(used))
		return n == 1
	})
	testkit.Contains(t, r.post(idle), `{"code":-32000,"message":"filter not found"}`)
	accepted(t, r.post(used))
}

func TestASocketThatTakesNoBytesIsDroppedButATricklingOneIsNot(t *testing.T) {
	testkit.SkipIfShort(t)
	r := timed(t, quota.Timeouts{quota.WriteTimeout: 2 * time.Second})
	flood := masked(text(batchOf(1000, request("rpc.discover", "[]")))) // far more than the kernel will hold
	// Two clients, since one's large replies wait for each other.
	stalled, trickling := r.socket(forwardedFor+": "+alice).write(flood), r.socket(forwardedFor+": "+bob).write(flood)
	header, err := ws.ReadHeader(trickling.in)
	testkit.OK(t, err)
	left := header.Length
	r.awaitMetric(`ethpush_refusals_total{limit="write-timeout"}`, func(n float64) bool {
		taken, err := io.CopyN(io.Discard, trickling.in, min(left, 64<<10))
		testkit.OK(t, err)
		left -= taken
		return n > 0
	})
	_, err = io.CopyN(io.Discard, trickling.in, left)
	testkit.OK(t, err)
	accepted(t, trickling.call(status))
	// What it can still read is what the kernel held for it.
	if n, _ := io.Copy(io.Discard, stalled); n >= header.Length || runtime.GOOS == "linux" && n > 1<<20 {
		t.Errorf("the stalled socket got %d of %d bytes", n, header.Length)
	}
}

const (
	forwardedFor = "X-Forwarded-For"
	alice, bob   = "192.0.2.1", "192.0.2.2" // only ever written in that header
)

func TestConnections(t *testing.T) {
	r := limited(t, quota.Limits{quota.Connections: 3, quota.ClientConnections: 2})
	r.Restart() // drops the probes' connection
	try := func(client string) (int, string) {
		w := connect(t, r.Addr).write(handshake("/", forwardedFor+": "+client))
		code, body := w.response()
		if code != http.StatusSwitchingProtocols {
			_, _ = io.ReadAll(w) // until the server has let go of it
		}
		return code, body
	}
	first := r.socket(forwardedFor + ": " + alice)
	r.socket(forwardedFor + ": " + alice)
	_, body := try(bob + ", " + alice) // only the proxy's own entry is believed
	r.refused(body, "max-client-connections")
	r.socket(forwardedFor + ": " + bob)
	code, body := try(bob)
	if r.refused(body, "max-connections"); code != http.StatusTooManyRequests {
		t.Errorf("got HTTP %d", code)
	}
	testkit.OK(t, first.Close())
	r.awaitMetric("ethpush_connections", is(2))
	accepted(t, r.socket(forwardedFor+": "+alice).call(status))
}

func TestTheRateIsEachClientsOwn(t *testing.T) {
	r := limited(t, quota.Limits{quota.ClientRate: 2})
	accepted(t, r.post(batchOf(2, status), forwardedFor, alice))
	reply := r.post(batchOf(3, status), forwardedFor, bob)
	if r.refused(reply, "max-client-rate"); strings.Count(reply, `"result"`) != 2 {
		t.Errorf("got %s; want two results", reply)
	}
}

func TestLoopbackIsExemptAndItsHeaderIgnored(t *testing.T) {
	r := newRig(t, rpc.Options{Limits: quota.Limits{quota.ClientRate: 1, quota.ClientConnections: 1, quota.ClientBytes: 1}})
	for range 3 {
		accepted(t, r.socket(forwardedFor+": "+alice).call(batchOf(10, status)))
	}
}

func TestOneClientsMemory(t *testing.T) {
	r := limited(t, quota.Limits{quota.ClientBytes: 1000})
	accepted(t, r.post(padded(1000), forwardedFor, alice))
	r.refused(r.post(padded(1001), forwardedFor, alice), "max-client-bytes")
	r.refused(r.post(request("eth_getBlockByNumber", `["latest",false]`), forwardedFor, alice), "max-client-bytes")

	r.socket(forwardedFor + ": " + alice).write(masked(text(padded(600)))[:100])
	testkit.Await(t, func() error {
		if reply := r.post(padded(401), forwardedFor, alice); !strings.Contains(reply, "max-client-bytes") {
			return fmt.Errorf("beside an unfinished message, got %.40s", reply)
		}
		return nil
	})
	accepted(t, r.post(padded(1000), forwardedFor, bob))
}

func TestASocketIsNotReadWhileItsRequestsFillTheFlight(t *testing.T) {
	r := limited(t, quota.Limits{quota.InFlight: 2})
	var held atomic.Int32
	release := make(chan struct{})
	r.node.SetFault(func(x *nodes.Exchange) {
		if x.Find("eth_gasPrice") != nil {
			held.Add(1)
			<-release
		}
	})
	slow := masked(text(request("eth_gasPrice", "[]")))
	socket := r.socket().write(slow)
	accepted(t, socket.call(status))
	socket.write(slow + masked(text(status)))
	testkit.Await(t, func() error {
		if n := held.Load(); n < 2 {
			return fmt.Errorf("%d requests have reached the node", n)
		}
		return nil
	})
	accepted(t, r.post(status))
	close(release)
	result[string](t, socket.expect(ws.OpText)) // a price: the status had to wait for one
	accepted(t, socket.expect(ws.OpText))
	accepted(t, socket.expect(ws.OpText))
}

// A poll from a block that isn't here yet keeps its turn while it waits.
func TestAClientsCatchUpsTakeTurns(t *testing.T) {
	r := limited(t, quota.Limits{quota.ClientCatchUps: 2})
	next := r.chain.On(r.chain.Head())
	ahead := walk.AppendCursor(nil, accounts.Stream.ID, chain.EndOf(chain.Ref{Number: 1, Hash: next.Hash()}))
	id := result[string](t, r.post(newFilter("")))
	poll, slow := withID("eth_getFilterChanges", id), masked(text(request("eth_getFilterChanges", fmt.Sprintf("[%q,%q]", id, ahead))))

	socket := r.socket(forwardedFor + ": " + alice).write(slow)
	awaitGoroutineIn(t, "(*Router).Reach")
	testkit.Contains(t, socket.call(poll), `"result":[]`)
	socket.write(slow + slow)
	awaitGoroutineIn(t, "(*Weighted).Acquire")
	accepted(t, r.post(poll, forwardedFor, bob))
	r.chain.Move(next)
	for range 3 {
		accepted(t, socket.expect(ws.OpText))
	}
}

func awaitGoroutineIn(t *testing.T, function string) {
	testkit.Await(t, func() error {
		var stacks strings.Builder
		if testkit.OK(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1)); !strings.Contains(stacks.String(), function) {
			return fmt.Errorf("no goroutine is in %s", function)
		}
		return nil
	})
}
