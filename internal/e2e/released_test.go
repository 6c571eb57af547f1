package e2e

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/store/backup"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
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
	// ListFilter names the list of releasedDeposits, and was last polled on the abandoned block. Beside
	// the data folder there is then a backup. Before there were lists, it is empty.
	ListFilter string
	// Webhook names that list too, and is in the backup. It is paused, with a message that ends on the abandoned block.
	Webhook *releasedWebhook `json:",omitempty"`
}

type releasedWebhook struct{ ID, Secret, MessageID, Body string }

// resume sends a released webhook to a new inbox, and takes the message that has waited.
func (w *releasedWebhook) resume(t *testing.T, addr string) *webhooktest.Inbox {
	inbox := webhooktest.NewInbox(t)
	testkit.Result[any](t, addr, "ethpush_updateWebhook", w.ID, fields{"url": inbox.URL, "paused": false})
	try := inbox.Next().Accept()
	testkit.Equal(t, "the message", []any{try.ID(), string(try.Raw), try.SignedWith(w.Secret)}, any(w.MessageID), any(w.Body), true)
	return inbox
}

var toLoopback = webhook.Options{Allow: webhook.Allowed{Ranges: webhook.Loopback}}

// releasedDeposits returns the members of a list, one who was removed from it, and what the list selects.
func releasedDeposits() (members []common.Address, removed common.Address, q testkit.Query) {
	return testkit.Addresses(0, 3), common.Address{7}, deposits(testkit.Transfers)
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
	// It must not forget a removed address, however old the folder has become.
	server := inprocess.Start(t, app.Config{DataDir: data, Admin: testkit.FreeAddr(t), Retain: 200 * 365 * 24 * time.Hour, Webhooks: toLoopback}, proxy.WSURL())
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

	if stored.ListFilter != "" {
		_, removed, _ := releasedDeposits()
		got := (&testkit.Feed{ID: stored.ListFilter, Conn: testkit.HTTP(server.Addr)}).Until(t, next)
		removals := testkit.Removals(c.Want(paidTo(testkit.Transfers, removed), blocks[1]))
		testkit.Same(t, testkit.WithoutMarkers(got), removals)
		restored, want := inprocess.Serve(t, c, app.Config{Webhooks: toLoopback}), backup.Restored{Lists: 1, Addresses: 3, Filters: 4}
		loaded := testkit.Must(backup.Load(t.Context(), restored.Config.DataDir, filepath.Join(dir, "backup")))
		if stored.Webhook != nil {
			want.Webhooks = 1
			stored.Webhook.resume(t, server.Addr).Expect(removals...)
			stored.Webhook.resume(t, restored.Addr)
		}
		testkit.Equal(t, "the backup", []backup.Restored{loaded}, want)
		hasReleasedList(t, restored.Addr)
		defer func() { hasReleasedList(t, server.Addr) }() // without its journal too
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

func hasReleasedList(t *testing.T, addr string) {
	members, _, _ := releasedDeposits()
	slices.SortFunc(members, common.Address.Cmp)
	testkit.Equal(t, "the list", testkit.Must(testkit.GetList(t.Context(), addr, "deposits")), members...)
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

func storeWebhook(t *testing.T, addr string, q testkit.Query) *releasedWebhook {
	hooks, inbox := webhooktest.Server{T: t, Addr: addr}, webhooktest.NewInbox(t)
	w := hooks.Create(inbox.URL, q)
	try := inbox.Next().Answer(http.StatusGone)
	hooks.AwaitState(w, "paused")
	return &releasedWebhook{w.ID, hooks.Update(w, fields{"rotateSecret": true}).Secret, try.ID(), string(try.Raw)}
}

func storeRelease(t *testing.T, dir string) {
	testkit.OK(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	testkit.OK(t, os.Mkdir(dir, 0o755))
	stored := released{Data: "data", Genesis: devnet.Genesis(devnet.MainnetRules())}
	stored.Genesis.Alloc[testkit.Token] = testkit.Genesis(devnet.MainnetRules()).Alloc[testkit.Token]
	c := testkit.NewChain(t, devnet.Config{Genesis: stored.Genesis})
	server := inprocess.Start(t, app.Config{DataDir: filepath.Join(dir, stored.Data), Webhooks: toLoopback}, c.WSURL())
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
	members, removed, byList := releasedDeposits()
	testkit.AddToList(t, server.Addr, "deposits", members[0], removed)
	// Restoring writes a snapshot, so the folder has one of those as well as edits.
	testkit.OK(t, backup.Save(t.Context(), server.Config.DataDir, filepath.Join(dir, "backup")))
	testkit.Must(backup.Load(t.Context(), server.Config.DataDir, filepath.Join(dir, "backup")))
	testkit.AddToList(t, server.Addr, "deposits", members...)
	listFilter := testkit.Polling.Open(t, server.Addr, byList)
	first := c.Grow(2, txs...)
	listFilter.Until(t, first[1])
	stored.Webhook = storeWebhook(t, server.Addr, byList.With("progress", nil).With("fromBlock", 1))
	testkit.RemoveFromList(t, server.Addr, "deposits", removed)
	stored.ListFilter = listFilter.ID
	hear(func(q testkit.Query) []testkit.Item { return c.Want(q, first...) }, true)
	second := c.Branch(first[0], 2, txs[0])
	c.Move(second[1])
	hear(func(q testkit.Query) []testkit.Item {
		return append(testkit.Removals(c.Want(q, first[1])), c.Want(q, second...)...)
	}, false)
	for _, feed := range pushed {
		feed.Close()
	}
	testkit.OK(t, backup.Save(t.Context(), server.Config.DataDir, filepath.Join(dir, "backup")))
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
