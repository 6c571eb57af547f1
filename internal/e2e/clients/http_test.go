package clients

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// refuseReads is the fault of a server from before ethpush_read.
func refuseReads(x *nodes.Exchange) {
	for _, call := range x.Find("ethpush_read") {
		call.Fail(api.CodeMethodNotFound, "the method ethpush_read does not exist/is not available")
	}
}

// readKeys are some keys of a read's filter.
type readKeys struct{ Progress, Wait float64 }

// waitingReads starts a proxy that reports the reads that ask to wait, and passes them to fault, if there is one.
func waitingReads(t *testing.T, addr string, fault nodes.Fault) (url string, _ <-chan readKeys) {
	waits, proxy := make(chan readKeys, 1000), nodes.NewProxy(t, "http://"+addr)
	proxy.SetFault(func(x *nodes.Exchange) {
		var keys readKeys
		if json.Unmarshal(x.Calls[0].Params, &[]any{new(string), &keys}) != nil || keys.Wait == 0 || len(waits) == cap(waits) {
			return
		}
		if waits <- keys; fault != nil {
			fault(x)
		}
	})
	return proxy.HTTPURL(), waits
}

func receive[T any](t *testing.T, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-testkit.Context(t).Done():
		t.Fatal("nothing came")
	}
	return value
}

// eachLanguage runs test with a chain and a server of its own.
func eachLanguage(t *testing.T, test func(t *testing.T, follow func(*testing.T, job) *follower, chain *testkit.Chain, addr string)) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for language, follow := range languages {
		t.Run(language, func(t *testing.T) {
			chain, server := serve(t)
			test(t, follow, chain, server.Addr)
		})
	}
}

// Each request goes to the other of two servers, which share no filters.
func TestHTTPNeedsNoStickySession(t *testing.T) {
	eachLanguage(t, func(t *testing.T, follow func(*testing.T, job) *follower, chain *testkit.Chain, addr string) {
		addrs, from := []string{addr, testkit.Serve(t, chain.WSURL(), "--start-block", "1").Addr}, chain.Head()
		testkit.AwaitHead(t, addrs[1], from)
		var requests atomic.Int64
		balancer := nodes.NewProxy(t, "http://"+addr)
		balancer.SetFault(func(*nodes.Exchange) { balancer.SetTarget("http://" + addrs[requests.Add(1)%2]) })
		f := follow(t, job{URLs: []string{balancer.HTTPURL()}, Stream: testkit.Receipts})
		f.await(from)
		for range 3 {
			f.verify(chain, from, chain.Add(testkit.Pay(0, me, 1)))
		}
		testkit.Equal(t, "the methods", slices.Collect(maps.Keys(balancer.TakeTraffic().Calls)), "ethpush_read")
		testkit.Equal(t, "the retries", []string{f.retries.String()}, "")
	})
}

// Every wait runs out, and every page ends with a marker.
func TestWaitsFitTheTimeoutAndAddNoMarkers(t *testing.T) {
	eachLanguage(t, func(t *testing.T, follow func(*testing.T, job) *follower, chain *testkit.Chain, addr string) {
		url, waits := waitingReads(t, addr, func(x *nodes.Exchange) {
			x.Calls[0].Params = []byte(strings.Replace(string(x.Calls[0].Params), `"wait":15`, `"wait":0.02`, 1))
		})
		f, from := follow(t, job{URLs: []string{url}, Stream: testkit.Receipts, Timeout: 30_000}), chain.Head()
		for range 3 {
			testkit.Equal(t, "the wait", []float64{receive(t, waits).Wait}, 15)
			testkit.AwaitHead(t, addr, chain.Add())
			for range len(waits) + 2 {
				receive(t, waits)
			}
		}
		paid := chain.Add(testkit.Pay(0, me, 1))
		testkit.Same(t, f.await(paid), []testkit.Item{testkit.End(from), chain.Want(testkit.Query{Stream: f.Stream}, paid)[0], testkit.End(paid)})
	})
}

func TestAQuietStreamOverHTTPGetsMarkersByItsInterval(t *testing.T) {
	eachLanguage(t, func(t *testing.T, follow func(*testing.T, job) *follower, chain *testkit.Chain, addr string) {
		url, waits := waitingReads(t, addr, nil)
		f := follow(t, job{URLs: []string{url}, Stream: testkit.Receipts, Progress: new(1)})
		receive(t, waits)
		f.await(chain.Add())
	})
}

func TestAServerThatDoesNotWaitIsNotFlooded(t *testing.T) {
	eachLanguage(t, func(t *testing.T, follow func(*testing.T, job) *follower, _ *testkit.Chain, addr string) {
		url, waits := waitingReads(t, addr, func(x *nodes.Exchange) {
			var keys struct{ Cursor string }
			_ = json.Unmarshal(x.Calls[0].Params, &[]any{new(string), &keys})
			x.Calls[0].Answer(fmt.Sprintf(`{"items": [], "cursor": %q, "blockNumber": "0x1", "more": false}`, keys.Cursor))
		})
		began := time.Now()
		follow(t, job{URLs: []string{url}, Stream: testkit.Receipts, Interval: 100})
		for range 21 {
			receive(t, waits)
		}
		if took := time.Since(began); took < 1900*time.Millisecond {
			t.Errorf("20 pauses of 100 ms took %v", took)
		}
	})
}

func TestStoppingAStreamAbortsItsRead(t *testing.T) {
	eachLanguage(t, func(t *testing.T, follow func(*testing.T, job) *follower, _ *testkit.Chain, addr string) {
		ended := make(chan time.Time, 1)
		url, waits := waitingReads(t, addr, func(x *nodes.Exchange) {
			x.Forward()
			ended <- time.Now()
		})
		f := follow(t, job{URLs: []string{url}, Stream: testkit.Receipts, Timeout: 600_000})
		testkit.Equal(t, "the longest wait", []float64{receive(t, waits).Wait}, 20)
		began := time.Now()
		if f.stop(); receive(t, ended).Sub(began) > 19*time.Second {
			t.Error("the read lasted for all of its wait")
		}
	})
}

// The reply that has the first receipt is lost. Then the server is rolled back to one without reads.
func TestHTTPSurvivesALostReplyAndARollback(t *testing.T) {
	eachLanguage(t, func(t *testing.T, follow func(*testing.T, job) *follower, chain *testkit.Chain, addr string) {
		var lost atomic.Bool
		proxy, from := nodes.NewProxy(t, "http://"+addr), chain.Head()
		proxy.SetFault(func(x *nodes.Exchange) {
			if x.Forward(); strings.Contains(string(x.Calls[0].Result), "transactionHash") && !lost.Swap(true) {
				x.Status = 502
			}
		})
		f := follow(t, job{URLs: []string{proxy.HTTPURL()}, Stream: testkit.Receipts})
		f.await(from)
		f.verify(chain, from, chain.Add(testkit.Pay(0, me, 1)))
		testkit.AwaitText(t, f.retries.String, "502")

		proxy.SetFault(refuseReads)
		for range 2 { // a read that is under way may bring the first
			f.verify(chain, from, chain.Add(testkit.Pay(0, me, 2)))
		}
		if proxy.TakeTraffic().Calls["eth_getFilterChanges"] == 0 {
			t.Error("no filter was polled")
		}
	})
}

// A start that is yet to come has no marker. It is fixed by the first read, whose cursor outlives a failure.
func TestAFutureStartOverHTTP(t *testing.T) {
	eachLanguage(t, func(t *testing.T, follow func(*testing.T, job) *follower, chain *testkit.Chain, addr string) {
		starts, proxy := make(chan bool, 1000), nodes.NewProxy(t, "http://"+addr)
		proxy.SetFault(func(x *nodes.Exchange) {
			if x.HangUp = len(starts) == 1; len(starts) < cap(starts) {
				starts <- strings.Contains(string(x.Calls[0].Params), "fromBlock")
			}
		})
		f := follow(t, job{URLs: []string{proxy.HTTPURL()}, Stream: testkit.Receipts, FromBlock: new(chain.Head().NumberU64() + 3)})
		testkit.Eventually(t, "it waits again", func() bool { return len(starts) >= 4 })
		blocks := chain.Grow(3, testkit.Pay(0, me, 1))
		testkit.Same(t, f.await(blocks[2]), []testkit.Item{testkit.End(blocks[1]), chain.Want(testkit.Query{Stream: f.Stream}, blocks[2])[0], testkit.End(blocks[2])})
		testkit.Equal(t, "the requests that name the block", []bool{<-starts, <-starts, <-starts, <-starts}, true, false, false, false)
	})
}
