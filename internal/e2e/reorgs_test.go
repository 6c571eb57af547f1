package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

func TestReorgsLongerShorterAndBackAgain(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		fork := r.Extend(busy...)
		traffic := testkit.NewTraffic(r.Chain, 3)
		branch := func(n int) []testkit.Block { return r.Path(fork, traffic.Branch(r.On(fork, busy...), n-1)) }
		a, longer, shorter := branch(3), branch(5), branch(2)

		feed, mirror := tr.Open(t, r.Addr, q), testkit.Must(r.Mirror(fork))
		var held []testkit.Block
		for _, blocks := range [][]testkit.Block{a, longer, shorter, a, longer, a[:1], longer} {
			r.Move(last(blocks))
			got := feed.Expect(t, slices.Concat(testkit.Removals(r.Want(q, held...)), r.Want(q, blocks...))...)
			if held = blocks; q.WholeState() {
				testkit.OK(t, mirror.Apply(got...))
				testkit.OK(t, mirror.Check(r.Head()))
			}
			r.Sync()
		}
	})
}

func TestWithoutIncludeRemovedTheWalkBackIsSilent(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		q.NoRemoved = true
		feed := tr.Open(t, r.Addr, q)
		a, b := r.On(r.Head(), busy...), r.On(r.Head(), busy...)
		testkit.Equal(t, "the transaction that is mined again", []common.Hash{b.Transactions()[0].Hash()}, a.Transactions()[0].Hash())
		for _, head := range []testkit.Block{a, b, a} {
			feed.Expect(t, r.Want(q, r.Move(head))...)
		}
	})
}

func TestRemovalCanBeTheFirstThatASubscriberHears(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		a, b := r.On(r.Head(), busy...), r.On(r.Head(), busy...)
		r.Follow(a)
		feed := tr.Open(t, r.Addr, q)
		r.Move(b)
		feed.Expect(t, slices.Concat(testkit.Removals(r.Want(q, a)), r.Want(q, b))...)
	})
}

func TestSubscriberThatIsBehindIsNotShownAnAbandonedBlock(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		start := r.Head()
		feed := tr.Open(t, r.Addr, q.With("progress", 3600))
		cursor := feed.Expect(t, testkit.End(start))[0].Cursor
		r.Follow(r.On(start, busy...))
		b := r.Follow(r.On(start, busy...))
		if tr == testkit.WebSocket { // a socket is behind only if it has been away
			feed = tr.Open(t, r.Addr, q.With("cursor", cursor))
		}
		feed.Expect(t, r.Want(q, b)...)
	})
}

func TestHeadsThatSkipAndBranchesThatWereNeverAnnounced(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		feed := tr.Open(t, r.Addr, q)
		old := r.Grow(3, busy...)
		feed.Expect(t, r.Want(q, old...)...)

		// Heads 3, 2′, 4′.
		other := r.Branch(old[0], 3, busy...)
		r.Move(other[0])
		feed.Expect(t, slices.Concat(testkit.Removals(r.Want(q, old[1:]...)), r.Want(q, other[0]))...)
		r.Move(other[2])
		feed.Expect(t, r.Want(q, other[1:]...)...)

		// Head 4′, then 5″ on an unannounced 4″.
		third := r.Branch(other[1], 2, busy...)
		r.Move(third[1])
		feed.Expect(t, slices.Concat(testkit.Removals(r.Want(q, other[2])), r.Want(q, third...))...)
	})
}

func TestOnlyTheMatchIsRemoved(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		r := inprocess.NewRig(t)
		start, q := r.Head(), testkit.Query{Stream: testkit.Receipts, Addresses: []testkit.Entry{{Topic: alice}}}
		feed := tr.Open(t, r.Addr, q.With("progress", 0))
		abandoned := r.Add(busy...)
		feed.Until(t, abandoned)

		got := testkit.WithoutMarkers(feed.Until(t, r.Move(r.On(start))))
		if len(got) != 1 {
			t.Fatalf("got %v, want one removal", got)
		}
		fields := got[0].Fields()
		log := fields["logs"].([]any)[0].(map[string]any)
		testkit.Equal(t, "the removal", []any{fields["transactionHash"], fields["blockHash"], fields["removed"], log["removed"]},
			any(abandoned.Transactions()[1].Hash().Hex()), any(abandoned.Hash().Hex()), true, true)
	})
}

func TestSlotGoesBackThroughEachOfItsValues(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		r := inprocess.NewRig(t)
		set := func(value int) testkit.Tx {
			return testkit.Invoke(byAlice, testkit.Slots, contracts.Slots.Call("set", 0, value))
		}
		feed := tr.Open(t, r.Addr, testkit.Query{Stream: testkit.Updates, Accounts: of(testkit.Slots)})
		fork := r.Add(set(1))
		r.Add(set(2))
		r.Add(set(3))
		items := feed.Take(t, 3)
		r.Move(r.On(fork))
		var got []string
		for _, it := range append(items, feed.Take(t, 2)...) {
			slot := testkit.Must(it.Update()).StorageUpdate[testkit.Slots][word(0)]
			got = append(got, fmt.Sprint(it.Number, ": ", slot.Previous.Big(), " to ", slot.Value.Big(), " ", it.Removed))
		}
		testkit.Equal(t, "the slot", got, "1: 0 to 1 false", "2: 1 to 2 false", "3: 2 to 3 false", "3: 3 to 2 true", "2: 2 to 1 true")
	})
}

func TestRemovalsComeFromOurCopyWhenTheNodeForgets(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		feed := tr.Open(t, r.Addr, q)
		blocks := r.Grow(3, busy...)
		feed.Expect(t, r.Want(q, blocks...)...)
		removals := testkit.Removals(r.Want(q, blocks[1:]...))

		node := r.Attach()
		defer node.Close()
		testkit.OK(t, node.Call(nil, "debug_setHead", hexNumber(blocks[0])))
		if r.Block(blocks[2].Hash()) != nil {
			t.Fatal("the node still has the block")
		}
		feed.Expect(t, slices.Concat(removals, r.Want(q, r.Add(busy...)))...)
	})
}

// ended returns the code with which a feed ends, having checked that it sends nothing more.
func ended(t *testing.T, tr testkit.Transport, feed *testkit.Feed) int {
	t.Helper()
	it, err := feed.Next(testkit.Context(t))
	if err == nil {
		t.Fatalf("got %s, want an error", it)
	}
	if tr == testkit.Polling {
		return testkit.Code(err)
	}
	status, reason := testkit.Closed(err)
	code, cause, _ := strings.Cut(reason, " "+feed.ID+": ")
	if status != 4000 || cause == "" {
		t.Fatalf("got %v, want close code 4000 with the error code, the subscription and the cause", err)
	}
	return testkit.Must(strconv.Atoi(code))
}

func TestChainThatNoLongerMeetsTheJournal(t *testing.T) {
	t.Parallel()
	for name, replace := range map[string]func(*testing.T, *testkit.Chain) *testkit.Chain{
		"a re-org deeper than the journal": func(_ *testing.T, chain *testkit.Chain) *testkit.Chain {
			chain.Move(last(chain.Branch(chain.Chain().GetBlockByNumber(1), 8, busy...)))
			return chain
		},
		"a node restarted from scratch": func(t *testing.T, chain *testkit.Chain) *testkit.Chain {
			port := testkit.Must(strconv.Atoi(testkit.Must(url.Parse(chain.HTTPURL())).Port()))
			testkit.OK(t, chain.Close())
			chain = testkit.NewChain(t, devnet.Config{Port: port})
			chain.Grow(2, busy...)
			return chain
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, port, _ := strings.Cut(testkit.FreeAddr(t), ":")
			chain := testkit.NewChain(t, devnet.Config{Port: testkit.Must(strconv.Atoi(port))})
			chain.Grow(6, busy...)
			r := inprocess.Serve(t, chain, app.Config{StartBlock: new(uint64(4))})
			var checks []func()
			for _, tr := range []testkit.Transport{testkit.WebSocket, testkit.Polling} {
				for _, q := range []testkit.Query{allReceipts, allUpdates} {
					feed := tr.Open(t, r.Addr, q.With("progress", 0))
					cursor := feed.Expect(t, testkit.End(r.Head()))[0].Cursor
					checks = append(checks, func() {
						testkit.Equal(t, "the error", []int{ended(t, tr, feed)}, -32001)
						refused(t, tr, r.Addr, q.With("cursor", cursor), -32001, "reason", "unknown")
					})
				}
			}
			r.Chain = replace(t, chain)
			r.Sync()
			r.Grow(5) // a cursor that is higher than the head would only be told to wait
			observe(t, r, busy, allReceipts, allUpdates)
			for _, check := range checks {
				check()
			}
		})
	}
}
