package e2e

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

var release = flag.String("release", "", "store what this version writes in testdata/released/`name`, which must be new")

// released is what goes with a data folder that an earlier version left behind.
// Those folders never change: every later version must open them all.
type released struct {
	// Data is the data folder's name; the first release's is "journal".
	Data    string
	Genesis *core.Genesis
	// Blocks are in RLP: a common block, then one that was abandoned, then the two that replaced it.
	Blocks  [][]byte
	Streams []releasedStream
}

type releasedStream struct {
	Stream testkit.Stream
	// Cursors are those of every item that was sent, removals too, in order.
	Cursors []string
	// Filter was last polled on the abandoned block.
	Filter string
}

func releasedQuery(stream testkit.Stream) testkit.Query {
	return testkit.Query{Stream: stream}.With("includeCursor", true)
}

func TestWhatEarlierVersionsStoredStillOpens(t *testing.T) {
	if *release != "" {
		storeRelease(t, filepath.Join("testdata", "released", *release))
	}
	dirs, err := filepath.Glob("testdata/released/*")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("found %q, %v", dirs, err)
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			openRelease(t, dir)
		})
	}
}

func openRelease(t *testing.T, dir string) {
	var stored released
	text, err := os.ReadFile(filepath.Join(dir, "release.json"))
	testkit.OK(t, err)
	testkit.OK(t, json.Unmarshal(text, &stored))
	c, blocks := testkit.NewChain(t, devnet.Config{Genesis: stored.Genesis}), make([]testkit.Block, len(stored.Blocks))
	for i, raw := range stored.Blocks {
		blocks[i] = new(types.Block)
		testkit.OK(t, rlp.DecodeBytes(raw, blocks[i]))
		testkit.OK(t, c.Insert(blocks[i]))
	}
	c.Move(blocks[3])
	data := t.TempDir()
	testkit.OK(t, os.CopyFS(data, os.DirFS(filepath.Join(dir, cmp.Or(stored.Data, "journal")))))
	proxy := nodes.NewProxy(t, c.WSURL())
	proxy.SetFault(nodes.Refuse(nil, "historical state is not available", blocks[0].ParentHash().Hex(), blocks[0].Hash().Hex()))
	server := inprocess.Start(t, app.Config{DataDir: data, Admin: testkit.FreeAddr(t)}, proxy.WSURL())
	next := c.Add(testkit.Pay(5, testkit.Addr(6), 1))

	// Ether transfers that were not stored are worked out, but only once the node has the state.
	testkit.AwaitHead(t, server.Addr, next)
	if !slices.ContainsFunc(stored.Streams, func(s releasedStream) bool { return s.Stream == testkit.Transfers }) {
		awaitMetric(t, server, "blocks_without_transfers", 2)
		refused(t, testkit.Polling, server.Addr, allTransfers.With("fromBlock", 1), api.CodeGap, "from", "0x1", "to", "0x2")
		testkit.Polling.Open(t, server.Addr, tokenTransfers.With("fromBlock", 1)).Expect(t, c.Want(tokenTransfers, blocks[0], blocks[2], blocks[3])...)
	}
	proxy.SetFault(nil)
	awaitMetric(t, server, "blocks_without_transfers", 0)
	testkit.Polling.Open(t, server.Addr, allTransfers.With("fromBlock", 1)).Expect(t, c.Want(allTransfers, blocks[0], blocks[2], blocks[3], next)...)

	for _, s := range stored.Streams {
		q := releasedQuery(s.Stream)
		shared, abandoned, after := c.Want(q, blocks[0]), c.Want(q, blocks[1]), c.Want(q, blocks[2], blocks[3], next)
		removals := testkit.Removals(abandoned)
		(&testkit.Feed{ID: s.Filter, Conn: testkit.HTTP(server.Addr)}).Expect(t, slices.Concat(removals, after)...)

		history := slices.Concat(shared, abandoned, removals, after)
		for i, cursor := range s.Cursors {
			want := history[i+1:]
			if taken := i + 1 - len(shared); taken <= 0 {
				want = slices.Concat(shared[i+1:], after)
			} else if taken <= len(abandoned) {
				want = slices.Concat(testkit.Removals(abandoned[:taken]), after)
			}
			testkit.Polling.Open(t, server.Addr, q.With("cursor", cursor)).Expect(t, want...)
		}
	}

	server.Stop()
	throwAwayDamagedJournal(t, server.Config)
	meanwhile := c.Add(testkit.Pay(6, testkit.Addr(7), 1))
	server.Restart()
	testkit.AwaitHead(t, server.Addr, meanwhile)
	for _, s := range stored.Streams {
		(&testkit.Feed{ID: s.Filter, Conn: testkit.HTTP(server.Addr)}).Expect(t, c.Want(releasedQuery(s.Stream), meanwhile)...)
	}
}

// throwAwayDamagedJournal damages a stopped server's journal, and then does as the error says.
func throwAwayDamagedJournal(t *testing.T, cfg app.Config) {
	for _, manifest := range testkit.Must(filepath.Glob(filepath.Join(cfg.DataDir, "journal", "MANIFEST-*"))) {
		testkit.OK(t, os.Remove(manifest))
	}
	_, err := app.Start(t.Context(), cfg)
	advice := regexp.MustCompile(`the journal in (.+) is damaged .* move that folder away`).FindStringSubmatch(fmt.Sprint(err))
	if advice == nil {
		t.Fatalf("got %v", err)
	}
	testkit.OK(t, os.Rename(advice[1], filepath.Join(t.TempDir(), "away")))
}

func storeRelease(t *testing.T, dir string) {
	testkit.OK(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	testkit.OK(t, os.Mkdir(dir, 0o755))
	stored := released{Data: "data", Genesis: devnet.Genesis(devnet.MainnetRules())}
	stored.Genesis.Alloc[testkit.Token] = testkit.Genesis(devnet.MainnetRules()).Alloc[testkit.Token]
	c := testkit.NewChain(t, devnet.Config{Genesis: stored.Genesis})
	server := inprocess.Start(t, app.Config{DataDir: filepath.Join(dir, stored.Data)}, c.WSURL())
	testkit.AwaitHead(t, server.Addr, c.Head())
	var pushed, polled []*testkit.Feed
	for _, stream := range []testkit.Stream{testkit.Receipts, testkit.Updates, testkit.Transfers} {
		pushed = append(pushed, testkit.WebSocket.Open(t, server.Addr, releasedQuery(stream)))
		polled = append(polled, testkit.Polling.Open(t, server.Addr, releasedQuery(stream)))
		stored.Streams = append(stored.Streams, releasedStream{Stream: stream, Filter: polled[len(polled)-1].ID})
	}
	hear := func(want func(testkit.Query) []testkit.Item, poll bool) {
		for i := range stored.Streams {
			s := &stored.Streams[i]
			items := want(releasedQuery(s.Stream))
			for _, item := range pushed[i].Expect(t, items...) {
				s.Cursors = append(s.Cursors, item.Cursor)
			}
			if poll {
				polled[i].Expect(t, items...)
			}
		}
	}
	txs := []testkit.Tx{testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", testkit.Addr(1), 5)), testkit.Pay(1, common.Address{7}, 1), testkit.Withdraw(testkit.Addr(2), 3)}
	first := c.Grow(2, txs...)
	hear(func(q testkit.Query) []testkit.Item { return c.Want(q, first...) }, true)
	second := c.Branch(first[0], 2, txs[0])
	c.Move(second[1])
	hear(func(q testkit.Query) []testkit.Item {
		return append(testkit.Removals(c.Want(q, first[1])), c.Want(q, second...)...)
	}, false)
	for _, feed := range pushed {
		feed.Close()
	}
	server.Restart() // moves the records from Pebble's log into a table
	server.Stop()
	testkit.OK(t, os.RemoveAll(filepath.Join(dir, stored.Data, "ballast")))

	for _, block := range append(first, second...) {
		raw, err := rlp.EncodeToBytes(block)
		testkit.OK(t, err)
		stored.Blocks = append(stored.Blocks, raw)
	}
	text, err := json.MarshalIndent(stored, "", " ")
	testkit.OK(t, err)
	testkit.OK(t, os.WriteFile(filepath.Join(dir, "release.json"), append(text, '\n'), 0o644))
}
