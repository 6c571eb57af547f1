package clients

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestClientsAskForAMarkerAMinuteUnlessTold(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	for language, follow := range languages {
		for want, chosen := range map[float64]*int{60: nil, 7: new(7)} {
			url, waits := waitingReads(t, server.Addr, nil)
			follow(t, job{URLs: []string{url}, Stream: testkit.Receipts, Progress: chosen}).await(chain.Head())
			testkit.Equal(t, language+"'s progress", []float64{receive(t, waits).Progress}, want)
		}
	}
}

func TestACallerCanHaveAMarkerAfterEveryBlock(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	blocks := append([]testkit.Block{chain.Head()}, chain.Grow(4)...)
	testkit.AwaitHead(t, server.Addr, chain.Head())
	var want []testkit.Item
	for _, block := range blocks {
		want = append(want, testkit.End(block))
	}
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		f := follow(t, job{URLs: []string{scheme + server.Addr}, Stream: testkit.Receipts, FromBlock: new(blocks[1].NumberU64()), Progress: new(0)})
		testkit.Same(t, f.await(chain.Head()), want)
	})
}

func TestAQuietBackfillEndsWithAMarkerAtOnce(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	from, blocks := chain.Head(), chain.Grow(4)
	head := chain.Head()
	testkit.AwaitHead(t, server.Addr, head)
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		t.Parallel()
		f := follow(t, job{URLs: []string{scheme + server.Addr}, Stream: testkit.Receipts, FromBlock: new(blocks[0].NumberU64())})
		began := time.Now()
		testkit.Same(t, f.await(head), []testkit.Item{testkit.End(from), testkit.End(head)})
		if time.Since(began) >= time.Minute {
			t.Error("the last marker waited for the default interval")
		}
	})
}

// The server has no reads, and a limit refuses the first poll. Later a proxy loses a reply that has a receipt, and repeats the request unasked.
func TestPollingSurvivesALimitAndARepeatedRequest(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	for _, follow := range languages {
		var refused, repeated atomic.Bool
		proxy := nodes.NewProxy(t, "http://"+server.Addr)
		proxy.SetFault(func(x *nodes.Exchange) {
			refuseReads(x)
			switch poll := x.Calls[0]; {
			case poll.Method != "eth_getFilterChanges", repeated.Load():
			case !refused.Swap(true):
				poll.Fail(api.CodeLimit, "over the limit")
			default:
				if x.Forward(); strings.Contains(string(poll.Result), "transactionHash") {
					poll.Result = nil
					repeated.Store(true)
				}
			}
		})
		from := chain.Head()
		f := follow(t, job{URLs: []string{proxy.HTTPURL()}, Stream: testkit.Receipts})
		f.await(from)
		chain.Add(testkit.Pay(0, me, 1))
		testkit.Eventually(t, "a poll is repeated", repeated.Load)
		f.verify(chain, from, chain.Add(testkit.Pay(0, me, 2)))
	}
}
