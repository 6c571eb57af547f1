package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

func TestWhenItemsHaveCursors(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		cursor := tr.Open(t, r.Addr, q.With("progress", 0)).Take(t, 1)[0].Cursor
		var feeds []*testkit.Feed
		for _, q := range []testkit.Query{
			q, q.With("includeCursor", true), q.With("fromBlock", 1), q.With("cursor", cursor),
			q.With("fromBlock", 1).With("includeCursor", false),
		} {
			feeds = append(feeds, tr.Open(t, r.Addr, q))
		}
		want := r.Want(q, r.Add(busy...))
		var has []bool
		for _, feed := range feeds {
			has = append(has, feed.Expect(t, want...)[0].Cursor != "")
		}
		testkit.Equal(t, "cursors", has, false, true, true, true, false)
	})
}

// A client may go away after any item: in a block, between blocks, in a walk back.
func TestResumingGivesExactlyTheRest(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		five := slices.Repeat([]testkit.Tx{testkit.Pay(byAlice, bob, 1)}, 5)
		feed := tr.Open(t, r.Addr, q.With("includeCursor", true))
		kept := r.Add(five...)
		abandoned := r.Grow(2, busy...)
		sent := feed.Expect(t, r.Want(q, r.Path(r.Chain.Chain().Genesis(), r.Head())...)...)
		branch := r.Branch(kept, 3, busy...)
		r.Follow(last(branch))
		sent = append(sent, feed.Expect(t, testkit.Removals(r.Want(q, abandoned...))...)...)

		inKept, inAbandoned, rest := r.Want(q, kept), r.Want(q, abandoned...), r.Want(q, branch...)
		for i, it := range sent {
			var want []testkit.Item
			switch taken := i + 1 - len(inKept); {
			case taken <= 0:
				want = inKept[i+1:]
			case taken <= len(inAbandoned):
				want = testkit.Removals(inAbandoned[:taken])
			default:
				want = sent[i+1:]
			}
			// The cursor overrides fromBlock.
			resumed := tr.Open(t, r.Addr, q.With("cursor", it.Cursor).With("fromBlock", 1))
			resumed.Expect(t, slices.Concat(want, rest)...)
			resumed.Close()
		}
	})
}

func TestResumingWithAnotherFilterBackfillsNothing(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		r := inprocess.NewRig(t)
		block := r.Follow(r.On(r.Head(), testkit.Pay(byAlice, bob, 1), testkit.Pay(byBob, bob, 1), testkit.Pay(byCarol, bob, 1)))
		bobs := testkit.Query{Stream: testkit.Receipts, Addresses: []testkit.Entry{{From: bob}}}
		cursor := tr.Open(t, r.Addr, bobs.With("fromBlock", 1)).Take(t, 1)[0].Cursor
		tr.Open(t, r.Addr, allReceipts.With("cursor", cursor)).Expect(t, r.Want(allReceipts, block)[2])
		refused(t, tr, r.Addr, allUpdates.With("cursor", cursor), -32602)
	})
}

func TestPollingWithACursorRecoversALostReply(t *testing.T) {
	t.Parallel()
	for _, q := range []testkit.Query{allReceipts, allUpdates} {
		r := inprocess.NewRig(t)
		ctx := testkit.Context(t)
		filter := testkit.Polling.Open(t, r.Addr, q.With("includeCursor", true))
		want := r.Want(q, r.Extend(busy...))
		lost := testkit.Must(filter.Poll(ctx))
		testkit.Same(t, lost, want)
		testkit.Same(t, testkit.Must(filter.Poll(ctx)), nil)
		for range 2 {
			testkit.Same(t, testkit.Must(filter.Poll(ctx, lost[0].Cursor)), want[1:])
		}
		testkit.Same(t, testkit.Must(filter.Poll(ctx)), nil)
	}
}

func TestFromBlock(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	blocks := append([]testkit.Block{chain.Head()}, chain.Grow(8, busy...)...)
	chain.SetFinalized(blocks[4])
	chain.SetSafe(blocks[6])
	r := inprocess.Serve(t, chain, app.Config{StartBlock: new(uint64(2))})
	blocks = append(blocks, r.Branch(blocks[8], 3, busy...)...)

	var checks []func()
	for _, tr := range []testkit.Transport{testkit.WebSocket, testkit.Polling} {
		for _, q := range []testkit.Query{allReceipts, allUpdates} {
			for from, first := range map[any]int{nil: 9, 3: 3, "0x5": 5, "earliest": 2, "finalized": 4, "safe": 6, "latest": 8, 9: 9, 11: 11} {
				feed := tr.Open(t, r.Addr, q.With("fromBlock", from))
				checks = append(checks, func() { feed.Expect(t, r.Want(q, blocks[first:]...)...) })
			}
			refused(t, tr, r.Addr, q.With("fromBlock", 1), 4444, "oldest", "0x2")
		}
	}
	r.Move(last(blocks))
	for _, check := range checks {
		check()
	}
}

func TestCursorWorksOnAnotherServerWithAnotherSource(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	block := r.Extend(busy...)
	sent := testkit.WebSocket.Open(t, r.Addr, allUpdates.With("fromBlock", 1)).Expect(t, r.Want(allUpdates, block)...)
	next := r.Add(busy...)

	traced := inprocess.Serve(t, r.Chain, app.Config{AccountSource: "trace"})
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		for i, it := range sent {
			want := slices.DeleteFunc(slices.Concat(sent[i+1:], r.Want(allUpdates, next)), func(it testkit.Item) bool {
				return testkit.Must(it.Update()).Cause == "system"
			})
			tr.Open(t, traced.Addr, allUpdates.With("cursor", it.Cursor)).Expect(t, want...)
		}
	})
}

func TestCursorFromABlockThatThisServerLacks(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		t.Parallel()
		ahead, behind := inprocess.NewRig(t), inprocess.NewRig(t)
		fork := ahead.Head()
		cursorIn := func(block testkit.Block) testkit.Query {
			ahead.Follow(block)
			q := allReceipts.With("fromBlock", "latest")
			return allReceipts.With("cursor", tr.Open(t, ahead.Addr, q).Take(t, 1)[0].Cursor)
		}
		orphan := cursorIn(ahead.On(fork, busy...))
		block := ahead.On(fork, busy...)
		q := cursorIn(block)
		refused(t, tr, behind.Addr, q, -32001, "reason", "behind")

		// The block arrives while the request waits.
		testkit.OK(t, behind.Insert(block))
		moved := make(chan error)
		time.AfterFunc(100*time.Millisecond, func() { moved <- behind.SetHead(block) })
		feed, err := tr.TryOpen(t, behind.Addr, q.Stream, q.Params()...)
		testkit.OK(t, <-moved)
		testkit.OK(t, err)
		feed.Expect(t, ahead.Want(q, block)[1:]...)

		refused(t, tr, behind.Addr, orphan, -32001, "reason", "unknown")
	})
}
