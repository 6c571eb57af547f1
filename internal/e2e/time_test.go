package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// noon is 2025-06-01T12:00:00Z.
const noon = 1_748_779_200

// timedBranch makes a busy block at each of these seconds after noon, without moving the head.
func timedBranch(chain *testkit.Chain, parent testkit.Block, seconds ...uint64) (blocks []testkit.Block) {
	for _, s := range seconds {
		parent = chain.OnAt(parent, noon+s, busy...)
		blocks = append(blocks, parent)
	}
	return blocks
}

// timedRig serves a chain that has such blocks.
func timedRig(t *testing.T, cfg app.Config, seconds ...uint64) (*inprocess.Rig, []testkit.Block) {
	chain := testkit.NewChain(t, devnet.Config{})
	blocks := timedBranch(chain, chain.Head(), seconds...)
	chain.Move(last(blocks))
	if cfg.StartBlock == nil {
		cfg.StartBlock = new(uint64(0))
	}
	return inprocess.Serve(t, chain, cfg), blocks
}

func TestFromTimeStartsWithTheFirstBlockAtOrAfterIt(t *testing.T) {
	t.Parallel()
	r, blocks := timedRig(t, app.Config{}, 0, 1, 2, 5, 12, 13, 20)
	for second := uint64(noon - 2); second <= noon+20; second++ {
		first := slices.IndexFunc(blocks, func(b testkit.Block) bool { return b.Time() >= second })
		expectPage(t, r, allReceipts.With("fromTime", second), r.Want(allReceipts, blocks[first:]...), last(blocks), noMore)
	}
	for value, first := range map[any]int{
		hexutil.Uint64(noon + 5):         3,
		"2025-06-01T12:00:05Z":           3,
		"2025-06-01T12:00:05.000Z":       3,
		"2025-06-01T12:00:04.999Z":       3,
		"2025-06-01T12:00:05.001Z":       4,
		"2025-06-01T17:30:13+05:30":      5,
		"2025-06-01T04:00:01.5-08:00":    2,
		"2025-05-31T23:59:59.9999-12:00": 0,
		noon + 5.5:                       4, // as from Python's time.time()
	} {
		t.Log(value)
		expectPage(t, r, allReceipts.With("fromTime", value), r.Want(allReceipts, blocks[first:]...), last(blocks), noMore)
	}
	expectPage(t, r, allReceipts.With("fromTime", noon+3).With("toBlock", 5), r.Want(allReceipts, blocks[3:5]...), blocks[4], noMore)
	if page := testkit.Read(t, r.Addr, allReceipts.With("fromTime", noon+13).With("toBlock", 2)); len(page.Items) > 0 || page.More {
		t.Errorf("from a time after toBlock, a read got %+v", page)
	}

	for _, tr := range threeWays {
		for _, q := range everyStream {
			from := q.With("fromTime", noon+6)
			sent := tr.Open(t, r.Addr, from).Expect(t, r.Want(q, blocks[4:]...)...)
			tr.Open(t, r.Addr, from.With("progress", 0)).Expect(t, testkit.End(blocks[3]), sent[0])
			tr.Open(t, r.Addr, q.With("fromTime", noon).With("cursor", sent[0].Cursor)).Expect(t, sent[1:]...)
			testkit.Contains(t, refused(t, tr, r.Addr, from.With("fromBlock", 1), api.CodeInvalidParams).Message, "fromTime", "fromBlock")
		}
	}
}

func TestFromTimeBeforeTheJournalIsRefused(t *testing.T) {
	t.Parallel()
	r, blocks := timedRig(t, app.Config{StartBlock: new(uint64(3))}, 0, 10, 20, 30)
	for _, tr := range threeWays {
		for _, second := range []int{0, noon, noon + 10} {
			refused(t, tr, r.Addr, allReceipts.With("fromTime", second), api.CodePruned, "oldest", "0x3")
		}
		sent := tr.Open(t, r.Addr, allReceipts.With("fromTime", noon+20)).Expect(t, r.Want(allReceipts, blocks[2:]...)...)
		tr.Open(t, r.Addr, allReceipts.With("fromTime", noon).With("cursor", sent[0].Cursor)).Expect(t, sent[1:]...)
	}
}

func TestFromTimeAfterTheHeadWaitsForItsBlock(t *testing.T) {
	t.Parallel()
	r, blocks := timedRig(t, app.Config{}, 0, 10)
	blocks = timedBranch(r.Chain, last(blocks), 20, 30, 40, 50)
	q := allUpdates.With("fromTime", noon+35).With("progress", 0)
	polled, early := testkit.Polling.Open(t, r.Addr, q), testkit.Read(t, r.Addr, q)
	testkit.Same(t, early.Items, nil)
	r.Follow(blocks[0])
	testkit.Same(t, testkit.Must(polled.Poll(t.Context())), nil)
	r.Restart()
	r.Sync()

	// The cursor alone holds the time.
	feeds := []*testkit.Feed{polled}
	for _, tr := range threeWays {
		feeds = append(feeds, tr.Open(t, r.Addr, q), tr.Open(t, r.Addr, q.With("fromTime", nil).With("cursor", early.Cursor)))
	}
	r.Follow(blocks[1])
	r.Follow(blocks[3])
	want := marked(r, q, blocks[2:]...)
	for _, feed := range feeds {
		got := feed.Until(t, blocks[3])
		if got[0].Key() == testkit.End(blocks[1]).Key() { // a read from a cursor has no opening marker
			got = got[1:]
		}
		testkit.Same(t, got, want)
	}
}

// Until its finality gets there, a re-org may change which block is the first at that time.
func TestFromTimeBeyondTheFinality(t *testing.T) {
	t.Parallel()
	r, blocks := timedRig(t, app.Config{}, 0, 10, 20, 30, 40)
	finalize(t, r, blocks[0])
	q := allReceipts.With("fromTime", noon+25).With("finality", "finalized")
	var feeds []*testkit.Feed
	for _, tr := range threeWays {
		feeds = append(feeds, tr.Open(t, r.Addr, q))
	}
	other := timedBranch(r.Chain, blocks[0], 24, 25, 26, 27, 28)
	r.Follow(last(other))
	finalize(t, r, other[3])
	for _, feed := range feeds {
		feed.Expect(t, r.Want(q, other[1:4]...)...)
	}
	expectPage(t, r, q, r.Want(q, other[1:4]...), other[3], noMore)
}

func TestIncludeTimestamp(t *testing.T) {
	t.Parallel()
	r, blocks := timedRig(t, app.Config{}, 0)
	feeds := map[*testkit.Feed]testkit.Query{}
	for _, tr := range threeWays {
		for _, q := range everyStream {
			for _, q.Timestamps = range []bool{true, false} { // side by side, since subscribers share what is encoded
				feeds[tr.Open(t, r.Addr, q)] = q
			}
		}
	}
	abandoned, winner := timedBranch(r.Chain, blocks[0], 10)[0], timedBranch(r.Chain, blocks[0], 11)[0]
	r.Follow(abandoned)
	for feed, q := range feeds {
		feed.Expect(t, r.Want(q, abandoned)...)
	}
	r.Follow(winner)
	for feed, q := range feeds {
		feed.Expect(t, append(testkit.Removals(r.Want(q, abandoned)), r.Want(q, winner)...)...)
	}
}

// geth has the field in its logs and not in its receipts. Other nodes differ on both.
func TestTheTimestampComesOnceWhateverTheNodeGives(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	proxy := nodes.NewProxy(t, chain.HTTPURL())
	proxy.SetFault(func(x *nodes.Exchange) {
		x.Forward()
		for _, call := range x.Find("eth_getBlockReceipts") {
			call.EditList(func(receipts []map[string]any) []map[string]any {
				for _, receipt := range receipts {
					receipt["blockTimestamp"] = noon // a JSON number, as anvil's is
					for _, log := range receipt["logs"].([]any) {
						delete(log.(map[string]any), "blockTimestamp")
					}
				}
				return receipts
			})
		}
	})
	fork := chain.Head()
	chain.Move(timedBranch(chain, fork, 0)[0])
	cfg := app.Config{AccountSource: "off", StartBlock: new(uint64(0))}
	cfg.Upstream.URLs = []string{proxy.HTTPURL()}
	r := inprocess.Serve(t, chain, cfg)

	var next []testkit.Query
	check := func(q testkit.Query, n int) {
		t.Helper()
		page := testkit.Read(t, r.Addr, q) // which fails on a repeated key
		var times []any
		for _, it := range page.Items {
			times = append(times, it.Fields()["blockTimestamp"])
		}
		testkit.Equal(t, q.String(), times, slices.Repeat([]any{hexutil.EncodeUint64(noon)}, n)...)
		next = append(next, q.With("cursor", page.Cursor))
	}
	check(testkit.Query{Stream: testkit.Receipts, Timestamps: true}.With("fromBlock", 1), 2)
	check(testkit.Query{Stream: testkit.Logs, Timestamps: true}.With("fromBlock", 1), 1)
	r.Follow(r.OnAt(r.OnAt(fork, noon+1), noon+2))
	check(next[0], 2)
	check(next[1], 1)
}

func TestTimeOnAnvil(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	anvil := nodes.Anvil(t)
	server := inprocess.Start(t, app.Config{}, anvil.WSURL())
	testkit.AwaitReady(t, server.Addr)
	at := uint64(time.Now().Add(time.Hour).Unix())
	feed := testkit.Reading.Open(t, server.Addr, testkit.Query{Stream: testkit.Receipts, Timestamps: true}.With("fromTime", at))
	for _, second := range []uint64{at - 1, at} {
		anvil.Call(t, nil, "evm_setNextBlockTimestamp", second)
		anvil.Call(t, nil, "eth_sendTransactionSync", map[string]any{"from": alice, "to": bob, "value": "0x1"})
	}
	testkit.Equal(t, "the timestamp", []any{feed.Take(t, 1)[0].Fields()["blockTimestamp"]}, any(hexutil.EncodeUint64(at)))
}
