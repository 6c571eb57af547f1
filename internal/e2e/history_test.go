package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

func TestAFinalityThatIsOlderThanTheJournalIsWaitedFor(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	blocks := chain.Branch(chain.Head(), 12, busy[0])
	chain.Move(blocks[7])
	chain.SetFinalized(blocks[1])
	r := inprocess.Serve(t, chain, app.Config{StartBlock: new(uint64(6))})
	feeds := map[*testkit.Feed]testkit.Query{}
	for _, q := range []testkit.Query{allReceipts, allUpdates} {
		for _, finality := range []any{"finalized", 6} {
			q = q.With("progress", 0).With("finality", finality)
			polled := testkit.Polling.Open(t, r.Addr, q)
			testkit.Same(t, testkit.Must(polled.Poll(t.Context())), nil)
			feeds[polled], feeds[testkit.WebSocket.Open(t, r.Addr, q)] = q, q
		}
	}
	r.Follow(blocks[11])
	r.SetFinalized(blocks[5])
	for feed, q := range feeds {
		feed.Expect(t, append([]testkit.Item{testkit.End(blocks[4])}, marked(r, q, blocks[5])...)...)
	}

	r.Restart()
	if log := r.Log.String(); strings.Count(log, "--start-block is ignored") != 1 {
		t.Errorf("want one warning of --start-block, for the second start:\n%s", log)
	}
}

func TestAFinalityBeyondTheRetentionIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	chain.Grow(3, busy[0])
	short, long := inprocess.Serve(t, chain, app.Config{Retain: time.Minute}), inprocess.Serve(t, chain, app.Config{})
	cursor := testkit.WebSocket.Open(t, short.Addr, allReceipts.With("fromBlock", 1)).Take(t, 1)[0].Cursor
	for _, q := range []testkit.Query{allReceipts, allReceipts.With("fromBlock", "latest"), allReceipts.With("cursor", cursor)} {
		for _, tr := range []testkit.Transport{testkit.WebSocket, testkit.Polling} {
			if got := refused(t, tr, short.Addr, q.With("finality", 300), -32602); !strings.Contains(got.Message, "retains about 256 blocks") {
				t.Errorf("the message is %q", got.Message)
			}
			tr.Open(t, short.Addr, q.With("finality", 255))
			tr.Open(t, long.Addr, q.With("finality", 300))
		}
	}
}

func TestAnAbsenceLongerThanTheNodesReceiptsIsNoSilentGap(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	chain.Grow(2, busy[0])
	proxy := nodes.NewProxy(t, chain.HTTPURL())
	proxy.Imitate(nodes.Profile{Receipts: nodes.History{Keeps: 7, Gone: nodes.RethMinimal.Receipts.Gone}})
	r := inprocess.Serve(t, chain, app.Config{Upstream: upstream.Config{URLs: []string{proxy.HTTPURL()}}})
	filter := testkit.Polling.Open(t, r.Addr, allReceipts.With("fromBlock", 2))
	cursor := filter.Take(t, 1)[0].Cursor
	r.Stop()
	kept := chain.Grow(12, busy[0])[5:]
	r.Restart()
	r.Sync()

	oldest := hexNumber(kept[0])
	_, err := filter.Poll(t.Context())
	refusal(t, err, 4444, "oldest", oldest)
	refused(t, testkit.WebSocket, r.Addr, allReceipts.With("cursor", cursor), 4444, "oldest", oldest)
	q := allUpdates.With("fromBlock", "earliest")
	testkit.WebSocket.Open(t, r.Addr, q).Expect(t, r.Want(q, kept...)...)
}
