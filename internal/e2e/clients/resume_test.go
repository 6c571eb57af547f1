package clients

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

var streams = []testkit.Stream{testkit.Receipts, testkit.Updates, testkit.Transfers}

// Both clients sit through one outage, on both transports and every stream.
// It is longer than the ten seconds after which viem gives up.
func TestServerKilledWhileTheChainReorgs(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	app(t)
	chain, server := serve(t)
	first := chain.Head()
	followAll := func(at testkit.Block) (followers []*follower) {
		for _, follow := range languages {
			for _, scheme := range []string{"ws://", "http://"} {
				for _, stream := range streams {
					followers = append(followers, follow(t, job{URLs: []string{scheme + server.Addr}, Stream: stream}))
				}
			}
		}
		for _, f := range followers {
			f.await(at)
		}
		return followers
	}
	traffic := testkit.NewTraffic(chain, 8)
	early := followAll(first)
	traffic.Extend(4)
	last := chain.Add(testkit.Pay(0, me, 1), testkit.Tx{From: 2, To: &me, Delegate: &testkit.Slots})
	for _, f := range early {
		f.await(last)
	}
	late := followAll(last) // these have had no item when the server dies

	server.Kill()
	restart := time.After(15 * time.Second)
	traffic.Reorg(3, 5)
	head := chain.Add(testkit.Pay(0, me, 2))
	<-restart
	server.Start()

	for _, f := range early {
		f.verify(chain, first, head)
	}
	for _, f := range late {
		f.verify(chain, last, head)
	}
	for _, f := range slices.Concat(early, late) {
		if items, _ := f.read(); !slices.ContainsFunc(items, func(it testkit.Item) bool { return it.Removed }) {
			t.Errorf("%v got no removal", f.job)
		}
	}
}

func TestFailoverToAnotherURL(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		chain, from := chain.For(t), chain.Head()
		relay := testkit.NewRelay(t, scheme+server.Addr)
		f := follow(t, job{URLs: []string{scheme + testkit.FreeAddr(t), relay.URL, scheme + server.Addr}, Stream: testkit.Receipts})
		f.await(from)
		relay.Cut()
		f.verify(chain, from, chain.Add(testkit.Pay(0, me, 1)))
	})
}

func TestPrunedStartReachesTheCaller(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	chain.Grow(8)
	server := testkit.Serve(t, chain.WSURL(), "--start-block", "6")
	testkit.AwaitHead(t, server.Addr, chain.Head())
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		_, failure := follow(t, job{URLs: []string{scheme + server.Addr}, Stream: testkit.Receipts, FromBlock: new(uint64(2))}).failure()
		if failure.Code != api.CodePruned || failure.Details().Oldest != "0x6" {
			t.Errorf("got %v with %s", failure, failure.Data)
		}
	})
}

// The server is away for longer than the node keeps state, so it comes back with
// a gap. The clients meet that in the middle of their stream.
func TestGapReachesTheCaller(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{Pruned: true})
	whole := chain.Add(testkit.Pay(0, me, 1))
	want := chain.Want(testkit.Query{Stream: testkit.Updates}, whole)
	server := testkit.Serve(t, chain.WSURL())
	testkit.AwaitHead(t, server.Addr, whole)
	server.Kill()
	chain.Grow(140)
	server.Start()
	server.AwaitListening()
	testkit.AwaitHead(t, server.Addr, chain.Head())

	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		items, failure := follow(t, job{URLs: []string{scheme + server.Addr}, Stream: testkit.Updates, FromBlock: new(whole.NumberU64())}).failure()
		testkit.Same(t, testkit.WithoutMarkers(items), want)
		if details := failure.Details(); failure.Code != api.CodeGap || details.From != "0x2" || details.Cursor == "" {
			t.Errorf("got %v with %s", failure, failure.Data)
		}
	})
}

func TestUnreachableServerIsAnErrorWithoutTheKey(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		_, failure := follow(t, job{URLs: []string{scheme + testkit.FreeAddr(t) + "/secret"}, Stream: testkit.Receipts}).failure()
		if failure.Message == "" || strings.Contains(failure.Message, "secret") {
			t.Errorf("got %q", failure.Message)
		}
	})
}

// The server has no reads. The first poll has no cursor, and viem's own retry would skip what it returned.
func TestTypeScriptSurvivesALostFirstPoll(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	from := chain.Head()
	head := chain.Add(testkit.Pay(0, me, 1))
	testkit.AwaitHead(t, server.Addr, head)
	faults := make(chan nodes.Fault, 2)
	faults <- func(x *nodes.Exchange) { x.Forward(); x.Status = 502 }
	faults <- func(x *nodes.Exchange) { x.Calls[0].Fail(api.CodeNotFound, "filter not found") }
	proxy := nodes.NewProxy(t, "http://"+server.Addr)
	proxy.SetFault(func(x *nodes.Exchange) {
		if refuseReads(x); len(x.Find("eth_getFilterChanges")) > 0 && len(faults) > 0 {
			(<-faults)(x)
		}
	})
	followInNode(t, job{URLs: []string{proxy.HTTPURL()}, Stream: testkit.Receipts, FromBlock: new(head.NumberU64())}).verify(chain, from, head)
}

// The backlog is three times what the package holds for a slow caller, and more than viem takes in one reply.
func TestTypeScriptTakesALargeBacklogSlowly(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain, server := serve(t)
	// Creation code that logs 256 KiB of zeroes: PUSH3 0x040000, PUSH0, LOG0.
	noisy := testkit.Tx{Data: []byte{0x62, 4, 0, 0, 0x5f, 0xa0}}
	blocks := chain.Grow(4, slices.Repeat([]testkit.Tx{noisy}, 6)...)
	testkit.AwaitHead(t, server.Addr, chain.Head())
	var want []string
	for _, block := range blocks {
		for _, tx := range block.Transactions() {
			want = append(want, tx.Hash().Hex())
		}
	}
	for _, scheme := range []string{"ws://", "http://"} {
		p := start(t, app(t), "node", "slow.js", scheme+server.Addr, blocks[0].Number().String(), want[len(want)-1])
		p.finish()
		if !slices.Equal(p.lines(), want) {
			t.Errorf("%s: got %v, want %v", scheme, p.lines(), want)
		}
	}
}

func TestTypeScriptActions(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	start(t, app(t), "node", "actions.js", testkit.Dev(t).Addr, contracts.Token.Creation.String()).finish()
}
