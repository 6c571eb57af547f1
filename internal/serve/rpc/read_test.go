package rpc_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/testkit"
)

// readSlots reads a filter of n entries, which no block of these tests matches.
func readSlots(n int, wait float64) string {
	return request("ethpush_read", fmt.Sprintf(`["accountUpdate",{"wait":%g,"storageSlots":%s}]`, wait, batchOf(n, `"0xdead"`)))
}

// postFrom sends a request, and leaves its reply to be read.
func (r *rig) postFrom(client, body string) *wire {
	return connect(r.t, r.Addr).write(fmt.Sprintf("POST / HTTP/1.1\r\nHost: localhost\r\n%s: %s\r\nContent-Length: %d\r\n\r\n%s",
		forwardedFor, client, len(body), body))
}

func (r *rig) awaitWaitingReads(n float64) {
	r.t.Helper()
	r.awaitMetric("ethpush_waiting_reads", is(n))
}

// awaitAccepted repeats a request until what it needs has been given back.
func (r *rig) awaitAccepted(client, body string) {
	r.t.Helper()
	testkit.Eventually(r.t, "the request is accepted", func() bool { return !strings.Contains(r.post(body, forwardedFor, client), `"error"`) })
}

var readReceipts = request("ethpush_read", `["transactionReceipts",{"wait":60}]`)

func TestAWaitingReadCountsAsASubscriptionOfItsClient(t *testing.T) {
	r := limited(t, quota.Limits{quota.ClientSubscriptions: 2})
	socket := r.socket(forwardedFor + ": " + alice)
	accepted(t, socket.call(request("eth_subscribe", `["logs",{}]`)))
	waiting := r.postFrom(alice, readReceipts)
	r.awaitWaitingReads(1)

	r.refused(r.post(readSlots(1, 0.01), forwardedFor, alice), "max-client-subscriptions")
	r.refused(socket.call(subscribe), "max-client-subscriptions")
	accepted(t, r.post(readSlots(1, 0), forwardedFor, alice))
	accepted(t, r.post(readSlots(1, 0.01), forwardedFor, bob))

	r.chain.Add(testkit.Pay(0, testkit.Addr(1), 1))
	_, reply := waiting.response()
	testkit.Contains(t, reply, "transactionHash")
	for range 2 { // the one that was woken has given its place back, and so has one that ran out of time
		accepted(t, r.post(readSlots(1, 0.01), forwardedFor, alice))
	}
	r.awaitWaitingReads(0)
}

func TestAWaitingReadGivesAllBackWhenItsClientHangsUp(t *testing.T) {
	r := limited(t, quota.Limits{quota.TotalEntries: 10, quota.ClientSubscriptions: 2})
	for name, start := range map[string]func() *wire{
		"POST":   func() *wire { return r.postFrom(alice, readSlots(6, 60)) },
		"batch":  func() *wire { return r.postFrom(alice, batchOf(3, readSlots(6, 60))) },
		"socket": func() *wire { return r.socket(forwardedFor + ": " + alice).write(masked(text(readSlots(6, 60)))) },
	} {
		t.Log(name)
		conn, runsOut := start(), time.Now().Add(55*time.Second)
		r.awaitWaitingReads(1)
		r.refused(r.post(readSlots(6, 0.01), forwardedFor, alice), "max-total-entries")
		testkit.OK(t, conn.Close())
		r.awaitAccepted(alice, readSlots(10, 0.01))
		if r.awaitWaitingReads(0); time.Now().After(runsOut) {
			t.Fatal("the read was held until its wait ran out")
		}
	}
}

func TestAWaitingReadHoldsUpNoOtherRequestOfItsClient(t *testing.T) {
	r := limited(t, quota.Limits{quota.ClientCatchUps: 1})
	socket := r.socket(forwardedFor + ": " + alice).write(masked(text(readReceipts), text(readReceipts)))
	r.awaitWaitingReads(2)
	testkit.Contains(t, socket.call(status), "chainId")
	testkit.Contains(t, socket.call(readSlots(1, 0)), `"items":[]`)
	r.chain.Add(testkit.Pay(0, testkit.Addr(1), 1))
	for range 2 {
		testkit.Contains(t, socket.expect(ws.OpText), "transactionHash")
	}
}

func TestAWaitOutlastsTheTimeoutsOfItsConnection(t *testing.T) {
	testkit.SkipIfShort(t)
	r := timed(t, quota.Timeouts{quota.ReadTimeout: time.Second, quota.WriteTimeout: time.Second})
	testkit.Contains(t, r.post(readSlots(1, 1.5)), `"items":[]`)
}

func TestAPageKeepsToTheLimitsOfAPoll(t *testing.T) {
	for want, limits := range map[int]quota.Limits{3: {quota.PollItems: 3}, 1: {quota.PollBytes: 1}} {
		r := limited(t, limits)
		testkit.AwaitHead(t, r.Addr, r.chain.Add(slices.Repeat([]testkit.Tx{testkit.Pay(0, testkit.Addr(1), 1)}, 4)...))
		page := testkit.Read(t, r.Addr, testkit.Query{Stream: testkit.Receipts}.With("fromBlock", 1).With("limit", 100))
		if len(page.Items) != want || !page.More {
			t.Errorf("got %d items and more %t; want %d and more", len(page.Items), page.More, want)
		}
	}
}

func TestAWaitingReadGivesWayToARequestThatNeedsItsMemory(t *testing.T) {
	r := limited(t, quota.Limits{quota.TotalRequestBytes: 1 << 20})
	large, runsOut := readSlots(20_000, 60), time.Now().Add(55*time.Second)
	for range 2 { // the second waits again, once nobody else does
		waiting := r.postFrom(alice, large)
		r.awaitWaitingReads(1)
		accepted(t, r.post(readSlots(20_000, 0), forwardedFor, bob))
		_, reply := waiting.response()
		if testkit.Contains(t, reply, `"items":[]`); time.Now().After(runsOut) {
			t.Fatal("the read was held until its wait ran out")
		}
	}
}
