package rpc_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gobwas/ws"

	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// largeBytes is more than the kernel takes for a client that doesn't read, so the server must hold such a reply.
const largeBytes = 6 << 20

var (
	getLarge = request("eth_getLarge", "[]")
	gasPrice = request("eth_gasPrice", "[]")
)

// answerLarge makes a node answer getLarge, and counts those calls.
func answerLarge(asked *atomic.Int32) nodes.Fault {
	large := `"` + strings.Repeat("x", largeBytes) + `"`
	return func(x *nodes.Exchange) {
		for _, c := range x.Find("eth_getLarge") {
			c.Answer(large)
			asked.Add(1)
		}
	}
}

// sender sends a request on a connection of its own. begun waits for the reply's first bytes, and returns the rest unread.
type sender func(r *rig, request string) (begun func() (io.Reader, error))

func byHTTP(r *rig, request string) func() (io.Reader, error) {
	w := connect(r.t, r.Addr).write(fmt.Sprintf("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(request), request))
	return func() (io.Reader, error) {
		response, err := http.ReadResponse(w.in, nil)
		if err != nil {
			return nil, err
		}
		return response.Body, nil
	}
}

func bySocket(r *rig, request string) func() (io.Reader, error) {
	w := r.socket().write(masked(text(request)))
	return func() (io.Reader, error) {
		for {
			if header, err := ws.ReadHeader(w.in); err != nil || header.OpCode != ws.OpPing {
				return io.LimitReader(w.in, header.Length), err
			}
		}
	}
}

func readRest(t *testing.T, begun func() (io.Reader, error)) string {
	t.Helper()
	rest, err := begun()
	testkit.OK(t, err)
	return string(testkit.Must(io.ReadAll(rest)))
}

func TestLargeRepliesWaitForRoomAndAllArrive(t *testing.T) {
	testkit.SkipIfShort(t)
	const calls, fit = 6, 2
	ofClient := quota.Limits{quota.ClientBytes: 16 << 20}
	ofServer := quota.Limits{quota.TotalReplyBytes: 22 << 20}
	for name, c := range map[string]struct {
		opts    rpc.Options
		send    sender
		request string
	}{
		"one client's, by HTTP":       {rpc.Options{Limits: ofClient, Proxies: loopback}, byHTTP, getLarge},
		"one client's batches":        {rpc.Options{Limits: ofClient, Proxies: loopback}, bySocket, "[" + gasPrice + "," + getLarge + "]"},
		"exempt clients', by socket":  {rpc.Options{Limits: ofServer}, bySocket, getLarge},
		"exempt clients' own batches": {rpc.Options{Limits: ofServer}, byHTTP, "[" + getLarge + "]"},
	} {
		t.Run(name, func(t *testing.T) {
			c.opts.Limits[quota.ForwardBytes], c.opts.Limits[quota.PollBytes], c.opts.Limits[quota.BatchReplyBytes] = 7<<20, 1<<20, 1<<20
			r := newRig(t, c.opts)
			var asked atomic.Int32
			r.node.SetFault(answerLarge(&asked))
			unread := make(chan io.Reader, calls)
			var callers sync.WaitGroup
			defer callers.Wait()
			for range calls {
				begun := c.send(r, c.request)
				callers.Go(func() {
					rest, err := begun()
					if err != nil {
						rest = strings.NewReader(err.Error())
					}
					unread <- rest
				})
			}
			testkit.Eventually(t, "the node has answered", func() bool { return asked.Load() >= calls })
			for range calls {
				rest := <-unread
				accepted(t, r.post(gasPrice)) // even the same client's
				if held := 1 + len(unread); held > fit {
					t.Errorf("the server holds %d replies, but only %d fit", held, fit)
				}
				if reply := testkit.Must(io.ReadAll(rest)); len(reply) < largeBytes {
					t.Errorf("got %.200s", reply)
				}
			}
		})
	}
}

func TestABatchOfLargeRepliesStopsAtItsLimitAsTheyArrive(t *testing.T) {
	testkit.SkipIfShort(t)
	r := newRig(t, rpc.Options{Limits: quota.Limits{quota.BatchReplyBytes: largeBytes + 1<<20}})
	r.node.SetFault(answerLarge(new(atomic.Int32)))
	reply := r.post(batchOf(6, getLarge))
	if results, refusals := strings.Count(reply, `"result"`), strings.Count(reply, "--max-batch-reply-bytes"); results != 2 || refusals != 4 {
		t.Errorf("got %d results and %d refusals", results, refusals)
	}
}

func TestTheJournalsLargeRepliesWaitForRoomAndLoseNothing(t *testing.T) {
	testkit.SkipIfShort(t)
	r := newRig(t, rpc.Options{Limits: quota.Limits{quota.TotalReplyBytes: 1 << 20}})
	newPoll := func() string {
		return withID("eth_getFilterChanges", result[string](t, r.post(request("eth_newTransactionReceiptFilter", "[]"))))
	}
	padding := strings.Repeat("x", 100<<10)
	r.node.SetFault(nodes.Edit("eth_getBlockReceipts", func(c *nodes.Call) { c.Replace(`"status"`, `"padding":"`+padding+`","status"`) }))
	poll, abandoned := newPoll(), newPoll()
	block := r.chain.Add(payment)
	testkit.AwaitHead(t, r.Addr, block)
	large, lagging := answerLarge(new(atomic.Int32)), nodes.Edit("eth_getTransactionReceipt", func(c *nodes.Call) { c.Answer("null") })
	r.node.SetFault(func(x *nodes.Exchange) { large(x); lagging(x) })

	for _, call := range []string{poll, withID("eth_getTransactionReceipt", block.Transactions()[0].Hash().Hex())} {
		unread := testkit.Must(byHTTP(r, getLarge)())
		waiting := byHTTP(r, call)
		awaitGoroutineIn(t, "(*Room).Wait")
		testkit.Contains(t, r.post(newPoll()), `"result":[]`)
		testkit.Must(io.Copy(io.Discard, unread))
		testkit.Contains(t, readRest(t, waiting), padding)
	}

	unread, socket := testkit.Must(byHTTP(r, getLarge)()), r.socket().write(masked(text(abandoned)))
	awaitGoroutineIn(t, "(*Room).Wait")
	socket.write(masked(ws.NewCloseFrame(nil))).expect(ws.OpClose)
	testkit.Must(io.Copy(io.Discard, unread))
	if receipts := result[[]json.RawMessage](t, r.post(abandoned)); len(receipts) != 1 {
		t.Errorf("after a poll that gave up waiting, the next got %d receipts", len(receipts))
	}
}

func TestLargeRequestsWaitForRoom(t *testing.T) {
	r := newRig(t, rpc.Options{Limits: quota.Limits{quota.TotalRequestBytes: 1 << 20}})
	release := make(chan struct{})
	r.node.SetFault(nodes.Edit("eth_chainId", func(*nodes.Call) {
		select {
		case <-release:
		case <-t.Context().Done():
		}
	}))
	large := request("eth_chainId", "[]") + strings.Repeat(" ", 80<<10)
	first, second := byHTTP(r, large), bySocket(r, large)
	awaitGoroutineIn(t, "(*Memory).awaitRequest")
	accepted(t, r.post(gasPrice))
	close(release)
	accepted(t, readRest(t, first))
	accepted(t, readRest(t, second))
}

func TestSlowCallsLeaveSlotsForOthers(t *testing.T) {
	const calls = 128
	slow := func(method string) string { return request(method, `["slow"]`) }
	getLogs, call := request("eth_getLogs", "[{}]"), request("eth_call", `[{"to":"`+testkit.Addr(1).Hex()+`"},"latest"]`)
	for name, c := range map[string]struct {
		opts   rpc.Options
		method func(i int) string
		held   int32
		others []string
	}{
		"of one client":            {rpc.Options{Proxies: loopback}, func(int) string { return "eth_getLogs" }, 42, []string{gasPrice, call, getLogs}},
		"of many connections":      {rpc.Options{}, func(int) string { return "eth_getLogs" }, 44, []string{gasPrice, call}},
		"of those, by any methods": {rpc.Options{}, func(i int) string { return fmt.Sprint("eth_get", i) }, 46, []string{gasPrice}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, release := newRig(t, c.opts), make(chan struct{})
			var held atomic.Int32
			r.node.SetFault(func(x *nodes.Exchange) {
				if x.Calls[0].Param(0) == "slow" {
					held.Add(1)
					select {
					case <-release:
					case <-t.Context().Done():
					}
					x.Calls[0].Answer("[]")
				}
			})
			var replies []func() (io.Reader, error)
			for i := range calls {
				replies = append(replies, byHTTP(r, slow(c.method(i))))
			}
			testkit.Eventually(t, "they hold nearly all", func() bool { return held.Load() >= c.held })
			for _, other := range c.others {
				accepted(t, r.post(other, forwardedFor, bob))
			}
			testkit.Equal(t, "slow calls at the node", []int32{held.Load()}, c.held)
			close(release)
			for _, begun := range replies {
				accepted(t, readRest(t, begun))
			}
		})
	}
}
