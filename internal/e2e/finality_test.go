package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

// marked returns what a subscriber that takes every marker gets for blocks.
func marked(r *inprocess.Rig, q testkit.Query, blocks ...testkit.Block) (items []testkit.Item) {
	for _, block := range blocks {
		items = append(append(items, r.Want(q, block)...), testkit.End(block))
	}
	return items
}

func TestFinalityTags(t *testing.T) {
	testkit.SkipIfShort(t)
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		q = q.With("progress", 0)
		refused(t, tr, r.Addr, q.With("finality", "safe"), -32004)
		refused(t, tr, r.Addr, q.With("fromBlock", "finalized"), -32004)

		blocks := r.Branch(r.Head(), 36, busy[0])
		r.SetFinalized(r.Head())
		r.SetSafe(r.Head())
		r.Follow(blocks[2])
		r.SetFinalized(blocks[0])
		r.SetSafe(blocks[1])
		r.Follow(blocks[3])
		final, safe := tr.Open(t, r.Addr, q.With("finality", "finalized")), tr.Open(t, r.Addr, q.With("finality", "safe"))
		final.Expect(t, testkit.End(blocks[0]))
		safe.Expect(t, testkit.End(blocks[1]))

		// Neither hears of a branch that comes and goes above it. Then finality jumps 32 blocks, with no new head.
		r.Follow(last(r.Branch(blocks[1], 3, busy...)))
		r.Follow(blocks[35])
		r.SetSafe(blocks[34])
		r.SetFinalized(blocks[32])
		final.Expect(t, marked(r, q, blocks[1:33]...)...)
		safe.Expect(t, marked(r, q, blocks[2:35]...)...)

		// Had the first gone past its tag, it would now have removals to send.
		other := r.Branch(blocks[32], 4, busy...)
		r.Follow(last(other))
		r.SetSafe(other[0])
		r.SetFinalized(other[0])
		r.Add()
		final.Expect(t, marked(r, q, other[0])...)
	})
}

func TestFinalityAsADepth(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		blocks := r.Branch(r.Head(), 6, busy...)
		r.Follow(blocks[3])
		feed := tr.Open(t, r.Addr, q.With("finality", 2))

		// A re-org within the depth is never seen, and one beyond it is taken back.
		r.Follow(r.On(blocks[2], busy...))
		r.Move(blocks[5])
		feed.Expect(t, r.Want(q, blocks[2:4]...)...)
		deep := r.Branch(blocks[2], 4, busy...)
		r.Move(last(deep))
		feed.Expect(t, slices.Concat(testkit.Removals(r.Want(q, blocks[3])), r.Want(q, deep[:2]...))...)
	})
}

func TestPositionPastTheTargetWaits(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		blocks := r.Branch(r.Head(), 6, busy...)
		r.Follow(blocks[2])
		cursor := tr.Open(t, r.Addr, q.With("fromBlock", "latest")).Take(t, 1)[0].Cursor
		feed := tr.Open(t, r.Addr, q.With("cursor", cursor).With("finality", 2))
		if tr == testkit.Polling {
			testkit.Same(t, testkit.Must(feed.Poll(t.Context())), nil)
		}
		r.Move(blocks[5])
		feed.Expect(t, r.Want(q, blocks[2:4]...)[1:]...)
	})
}

func TestProgressMarkers(t *testing.T) {
	everyWay(t, func(t *testing.T, r *inprocess.Rig, tr testkit.Transport, q testkit.Query) {
		if q.Stream == testkit.Receipts {
			q.Addresses = []testkit.Entry{{To: stranger}}
		} else {
			q.Accounts = of(stranger)
		}
		q = q.With("includeCursor", true)
		start := r.Extend(busy...)
		every, seldom, soon := tr.Open(t, r.Addr, q.With("progress", 0)), tr.Open(t, r.Addr, q.With("progress", 3600)), tr.Open(t, r.Addr, q.With("progress", 1))
		for _, feed := range []*testkit.Feed{every, seldom, soon} {
			feed.Expect(t, testkit.End(start))
		}
		match := testkit.Pay(byAlice, stranger, 1)
		blocks := []testkit.Block{r.Add(busy...), r.Add(match, match), r.Add(), r.Add(match), r.Add(busy...)}
		every.Expect(t, marked(r, q, blocks...)...)
		sent := seldom.Expect(t, marked(r, q, blocks[1], blocks[3])...)
		idle := last(soon.Until(t, blocks[4])) // comes when its second is up, with no further block

		// A marker comes first only from the end of a block.
		tr.Open(t, r.Addr, q.With("progress", 3600).With("cursor", sent[0].Cursor)).Expect(t, sent[1:]...)
		resumed := tr.Open(t, r.Addr, q.With("progress", 3600).With("cursor", idle.Cursor))
		resumed.Expect(t, append([]testkit.Item{idle}, marked(r, q, r.Add(match))...)...)
	})
}

func TestReceiptsDoNotWaitForAccountChanges(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		chain := testkit.NewChain(t, devnet.Config{})
		proxy := nodes.NewProxy(t, chain.HTTPURL())
		ready := chain.Add(busy...)
		r := inprocess.Serve(t, chain, app.Config{Upstream: upstream.Config{URLs: []string{proxy.HTTPURL()}}})
		receipts, updates := tr.Open(t, r.Addr, allReceipts), tr.Open(t, r.Addr, allUpdates.With("progress", 0))

		release := make(chan struct{})
		proxy.SetFault(func(x *nodes.Exchange) {
			if slices.ContainsFunc(x.Calls, func(c *nodes.Call) bool { return strings.HasPrefix(c.Method, "debug_") }) {
				select {
				case <-release:
				case <-t.Context().Done():
				}
			}
		})
		blocks := r.Grow(2, busy...)
		receipts.Expect(t, r.Want(allReceipts, blocks...)...)
		status := testkit.GetStatus(t, r.Addr)
		testkit.Equal(t, "the heads", []string{status.Head.String(), status.AccountUpdates.Head.String()}, hexNumber(blocks[1]), hexNumber(ready))
		testkit.AwaitReady(t, r.Addr)

		close(release)
		updates.Expect(t, append([]testkit.Item{testkit.End(ready)}, marked(r, allUpdates, blocks...)...)...)
	})
}
