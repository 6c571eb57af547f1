package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

var (
	allLogs     = testkit.Query{Stream: testkit.Logs}
	everyStream = []testkit.Query{allReceipts, allUpdates, allTransfers, allLogs}
	threeWays   = []testkit.Transport{testkit.WebSocket, testkit.Polling, testkit.Reading}

	payStranger = testkit.Pay(byAlice, stranger, 1)
	toStranger  = testkit.Query{Stream: testkit.Receipts, Addresses: []testkit.Entry{{To: stranger}}}
)

// The values of a page's more.
const more, noMore = true, false

// samePage fails the test unless a page has these items, and was searched to the end of that block.
func samePage(t *testing.T, got testkit.Page, items []testkit.Item, searched testkit.Block, more bool) {
	t.Helper()
	testkit.Same(t, got.Items, items)
	if got.BlockNumber != searched.NumberU64() || got.More != more {
		t.Fatalf("got blockNumber %d and more %t, want %d and %t", got.BlockNumber, got.More, searched.NumberU64(), more)
	}
}

// expectPage is samePage for a read that it makes. It returns the query for the next page.
func expectPage(t *testing.T, r *inprocess.Rig, q testkit.Query, items []testkit.Item, searched testkit.Block, more bool) testkit.Query {
	t.Helper()
	page := startRead(t, testkit.HTTP(r.Addr), q).page(t)
	samePage(t, page, items, searched, more)
	return q.With("cursor", page.Cursor)
}

func TestAReadStartsWhereASubscriptionWould(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	blocks := r.Branch(r.Head(), 4, busy...)
	r.Follow(blocks[2])
	finalize(t, r, blocks[0])
	var atHead, atFinal []testkit.Query
	for _, q := range everyStream {
		atHead = append(atHead, expectPage(t, r, q, nil, blocks[2], noMore))
		atFinal = append(atFinal, expectPage(t, r, q.With("finality", "finalized"), nil, blocks[0], noMore))
		expectPage(t, r, q.With("fromBlock", "latest"), r.Want(q, blocks[2]), blocks[2], noMore)
		expectPage(t, r, q.With("fromBlock", "earliest").With("finality", 1), r.Want(q, blocks[:2]...), blocks[1], noMore)
	}
	r.Follow(blocks[3])
	finalize(t, r, blocks[1])
	for i, q := range everyStream {
		expectPage(t, r, atHead[i], r.Want(q, blocks[3]), blocks[3], noMore)
		expectPage(t, r, atHead[i], r.Want(q, blocks[3]), blocks[3], noMore) // nothing was stored
		expectPage(t, r, atFinal[i], r.Want(q, blocks[1]), blocks[1], noMore)
	}

	// Only eth_subscribe has the nodes' form of receipts.
	hashes := map[string]any{"transactionHashes": blocks[3].Transactions()[0].Hash(), "cursor": atHead[0].Options["cursor"]}
	page := testkit.Must(testkit.TryRead(t.Context(), testkit.HTTP(r.Addr), testkit.Receipts, hashes))
	samePage(t, page, r.Want(testkit.Query{Stream: testkit.Receipts, NoRemoved: true}, blocks[3])[:1], blocks[3], noMore)
	samePage(t, testkit.Must(testkit.TryRead(t.Context(), testkit.HTTP(r.Addr), testkit.Receipts)), nil, blocks[3], noMore)
}

func TestAPageSaysHowFarItGot(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	genesis := r.Head()
	first, second := r.Add(payStranger, payStranger, payStranger, busy[0]), r.Extend(payStranger, payStranger, busy[0])
	q, want := toStranger.With("fromBlock", 1), r.Want(toStranger, first, second)

	next := expectPage(t, r, q.With("limit", 2), want[:2], genesis, more)
	next = expectPage(t, r, next, want[2:4], first, more)
	next = expectPage(t, r, next, want[4:], second, noMore)
	expectPage(t, r, next, nil, second, noMore)
	expectPage(t, r, q.With("limit", 3), want[:3], first, more)
	expectPage(t, r, q.With("limit", 5), want, second, noMore)
	expectPage(t, r, q.With("limit", 3).With("toBlock", 1), want[:3], first, noMore)
	expectPage(t, r, q.With("limit", 1<<40), want, second, noMore)

	// Within a walk back, blockNumber falls along the abandoned branch.
	winner := r.Follow(last(r.Branch(genesis, 3)))
	next = expectPage(t, r, next.With("limit", 1), testkit.Removals(want[4:]), first, more)
	expectPage(t, r, next.With("limit", nil), testkit.Removals(want[:4]), winner, noMore)
}

func TestToBlock(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	blocks := r.Grow(5, busy...)
	r.Sync()
	refused(t, testkit.Reading, r.Addr, allReceipts.With("toBlock", "finalized"), api.CodeUnsupported)
	r.SetSafe(blocks[2])
	finalize(t, r, blocks[1])
	testkit.Eventually(t, "the server has the safe block", func() bool { return testkit.GetStatus(t, r.Addr).Safe != nil })
	var atFourth []testkit.Query
	for _, q := range everyStream {
		for toBlock, n := range map[any]int{1: 1, "0x4": 4, "finalized": 2, "safe": 3, "latest": 5, 5: 5, 1000: 5} {
			next := expectPage(t, r, q.With("fromBlock", 1).With("toBlock", toBlock), r.Want(q, blocks[:n]...), blocks[n-1], noMore)
			expectPage(t, r, next, nil, blocks[n-1], noMore)
			expectPage(t, r, next.With("toBlock", nil), r.Want(q, blocks[n:]...), blocks[4], noMore)
		}

		// The nearer of toBlock and the finality counts.
		q = q.With("fromBlock", 1)
		expectPage(t, r, q.With("toBlock", 4).With("finality", "finalized"), r.Want(q, blocks[:2]...), blocks[1], noMore)
		expectPage(t, r, q.With("toBlock", "finalized").With("finality", 1), r.Want(q, blocks[:2]...), blocks[1], noMore)
		expectPage(t, r, q.With("toBlock", "safe").With("finality", 4), r.Want(q, blocks[0]), blocks[0], noMore)

		// At a number, or past it, there is nothing to wait for.
		next := expectPage(t, r, q.With("toBlock", 4), r.Want(q, blocks[:4]...), blocks[3], noMore)
		expectPage(t, r, next.With("wait", 60), nil, blocks[3], noMore)
		expectPage(t, r, next.With("wait", 60).With("toBlock", 2), nil, blocks[3], noMore)
		atFourth = append(atFourth, next)
	}

	// A re-org is still taken back, even from above toBlock.
	other := r.Branch(blocks[2], 3, busy...)
	r.Follow(last(other))
	for _, q := range atFourth {
		removals := testkit.Removals(r.Want(q, blocks[3]))
		expectPage(t, r, q, append(removals, r.Want(q, other[0])...), other[0], noMore)
		expectPage(t, r, q.With("toBlock", 2), removals, blocks[2], noMore)
	}
}

func TestAPageHasEightMiBOrOneItem(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	const most = 8 << 20
	rules := devnet.MainnetRules()
	rules.OsakaTime = nil // which caps a transaction's gas
	r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{Genesis: testkit.Genesis(rules)}), app.Config{AccountSource: "off"})
	logging := func(n int) testkit.Tx { // as JSON, 2n MiB and a little
		code := program.New()
		for range 8 * n {
			code.Push(128 << 10).Push(0).Op(vm.LOG0)
		}
		return testkit.Tx{From: byAlice, Data: code.Bytes(), Gas: uint64(n) * 9e6}
	}
	blocks := append(r.Grow(5, logging(1)), r.Add(logging(4)), r.Extend(busy[0]))

	var sizes []int
	var joined []testkit.Item
	for q := allReceipts.With("fromBlock", 1); ; {
		raw := testkit.Result[json.RawMessage](t, r.Addr, "ethpush_read", q.Stream, q.Params()[0])
		page := testkit.Must(testkit.ParsePage(raw))
		if len(raw) > most && len(page.Items) > 1 {
			t.Fatalf("a page of %d items has %d bytes", len(page.Items), len(raw))
		}
		sizes, joined, q = append(sizes, len(page.Items)), append(joined, page.Items...), q.With("cursor", page.Cursor)
		if !page.More {
			break
		}
	}
	testkit.Equal(t, "the pages' items", sizes, 3, 2, 1, 1)
	testkit.Same(t, joined, r.Want(allReceipts, blocks...))
}

func TestMarkersInPages(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	genesis := r.Head()
	blocks := []testkit.Block{r.Add(busy...), r.Add(payStranger, payStranger), r.Add(), r.Extend(busy...)}
	head, opening := last(blocks), []testkit.Item{testkit.End(genesis)}
	every, seldom := toStranger.With("progress", 0), toStranger.With("progress", 3600)

	expectPage(t, r, every, marked(r, every, head), head, noMore)
	all := slices.Concat(opening, marked(r, every, blocks...))
	next := expectPage(t, r, every.With("fromBlock", 1), all, head, noMore)
	expectPage(t, r, next, marked(r, every, head), head, noMore) // an otherwise empty page repeats the last
	expectPage(t, r, seldom.With("fromBlock", 1), slices.Concat(opening, marked(r, seldom, blocks[1], head)), head, noMore)
	expectPage(t, r, seldom.With("fromBlock", 1).With("toBlock", 1), slices.Concat(opening, marked(r, seldom, blocks[0])), blocks[0], noMore)

	// They count towards the limit, and however small that is, none is lost or comes twice.
	for limit := 1; limit <= len(all); limit++ {
		var joined []testkit.Item
		for q, page := every.With("fromBlock", 1).With("limit", limit), (testkit.Page{More: true}); page.More; q = q.With("cursor", page.Cursor) {
			page = testkit.Read(t, r.Addr, q)
			if joined = append(joined, page.Items...); len(page.Items) > limit || len(joined) > len(all) {
				t.Fatalf("with limit %d, a page has %d items, and all so far are %v", limit, len(page.Items), joined)
			}
		}
		t.Log("limit ", limit)
		testkit.Same(t, joined, all)
	}
}

// The rules given are a fork short, so a block that uses CLZ lacks its system calls.
func TestAReadReportsAGapAfterAllThatPrecedesIt(t *testing.T) {
	t.Parallel()
	rules := devnet.MainnetRules()
	rules.OsakaTime = nil
	r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{}), app.Config{Genesis: rules, Admin: testkit.FreeAddr(t)})
	before, q := r.Extend(busy...), allUpdates.With("fromBlock", 1)
	atEnd := expectPage(t, r, q, r.Want(q, before), before, noMore)
	waiting := startWaiting(t, r, atEnd)
	r.Add(testkit.Tx{From: byCarol, Data: program.New().Push(1).Op(vm.CLZ).Bytes()})
	refusal(t, waiting.failure(), api.CodeGap, "from", "0x2")
	after := r.Extend(busy...)

	expectPage(t, r, q.With("toBlock", 1), r.Want(q, before), before, noMore)
	expectPage(t, r, atEnd.With("toBlock", 1), nil, before, noMore)
	next := expectPage(t, r, q, r.Want(q, before), before, more)
	gap := refused(t, testkit.Reading, r.Addr, next, api.CodeGap, "from", "0x2", "to", "0x2")
	expectPage(t, r, q.With("cursor", gap.Detail("cursor")), r.Want(q, after), after, noMore)

	// With nothing to send before it, no page may claim that there is no more.
	nothing := testkit.Query{Stream: testkit.Updates, Slots: []common.Hash{word(99)}}.With("fromBlock", 1)
	page, err := testkit.TryRead(t.Context(), testkit.HTTP(r.Addr), nothing.Stream, nothing.Params()...)
	if err == nil {
		samePage(t, page, nil, before, more)
		_, err = testkit.Reading.TryOpen(t, r.Addr, nothing.Stream, nothing.With("cursor", page.Cursor).Params()...)
	}
	refusal(t, err, api.CodeGap, "from", "0x2")
}

func TestLogsWithCursorsAndFinality(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	blocks := r.Grow(4, busy[1], busy[1])
	r.Sync()
	q := testkit.Query{Stream: testkit.Logs, Loggers: of(testkit.Token)}.With("finality", 1)
	var resumed []*testkit.Feed
	for _, first := range threeWays {
		sent := first.Open(t, r.Addr, q.With("fromBlock", 2)).Expect(t, r.Want(q, blocks[1:3]...)...)
		for _, second := range threeWays {
			feed := second.Open(t, r.Addr, q.With("cursor", sent[2].Cursor))
			feed.Expect(t, sent[3])
			resumed = append(resumed, feed)
		}
	}
	other := r.Branch(blocks[1], 3, busy[1])
	r.Follow(last(other))
	for _, feed := range resumed {
		feed.Expect(t, append(testkit.Removals(r.Want(q, blocks[2])), r.Want(q, other[:2]...)...)...)
	}
}

func TestBadReads(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	r.Extend(busy...)
	call := func(conn testkit.Conn, method, params string) error {
		return testkit.Must(conn.Send(t.Context(), []byte(`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+`}`))).Into(nil)
	}
	socket := testkit.Connect(t, r.Addr)
	expect := func(method, params string, code int, parts ...string) {
		t.Helper()
		err := call(socket, method, params)
		if testkit.Code(err) != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
			t.Errorf("%s %s: got %v, want code %d with %q", method, params, err, code, parts)
		}
	}
	for _, q := range everyStream {
		with := func(keys string) string { return `["` + string(q.Stream) + `",{` + keys + `}]` }
		for key, values := range map[string][]string{
			"limit":            {`0`, `-1`, `1.5`, `"many"`, `true`, `{}`},
			"wait":             {`-1`, `"soon"`, `true`, `{}`},
			"toBlock":          {`-1`, `1.5`, `"next"`, `"0x"`, `"0x10000000000000000"`, `true`},
			"fromTime":         {`-1`, `"yesterday"`, `"2026-01-02"`, `"2026-01-02T03:04:05"`, `"2026-13-02T03:04:05Z"`, `1767323045000`, `1e400`, `true`},
			"includeTimestamp": {`1`, `"yes"`},
			"cursor":           {`"AAAA"`, `1`},
		} {
			for _, value := range values {
				expect("ethpush_read", with(`"`+key+`":`+value), api.CodeInvalidParams, key)
			}
		}
		expect("ethpush_read", with(`"limit":1,"limit":2`), api.CodeInvalidParams, "limit")
		expect("ethpush_read", with(`"limt":1`), api.CodeInvalidParams, "limt", "limit")
		expect("ethpush_read", with(`"fromBlock":2,"toBlock":1`), api.CodeInvalidParams, "fromBlock", "toBlock")
		expect("ethpush_read", with(`"fromTime":1767323045000`), api.CodeInvalidParams, "milliseconds")
		expect("ethpush_read", with(`"limit":null,"wait":null,"toBlock":null,"fromTime":null,"includeTimestamp":null`), 0)
		expect("ethpush_read", with(`"FROMBLOCK":1,"LIMIT":1,"Wait":1e30,"toblock":"0X1"`), 0)

		for _, method := range []string{"eth_subscribe", "ethpush_newFilter"} {
			for _, key := range []string{"limit", "wait", "toBlock"} {
				if q.Stream != testkit.Logs || key != "toBlock" {
					expect(method, with(`"`+key+`":1`), api.CodeInvalidParams, key, "ethpush_read")
				}
			}
		}
	}
	expect("ethpush_read", `[]`, api.CodeInvalidParams)
	expect("ethpush_read", `[{"fromBlock":1}]`, api.CodeInvalidParams)
	expect("ethpush_read", `["transfers",{},{}]`, api.CodeInvalidParams)
	expect("ethpush_read", `["transfer",{}]`, api.CodeMethodNotFound, "transfer")
	expect("ethpush_read", `["newHeads"]`, api.CodeMethodNotFound, "newHeads")
	expect("ethpush_read", `["transfers",{"addresses":"list:none"}]`, api.CodeNotFound, "list not found")
	expect("ethpush_read", `["transfers",{"cursor":"`+testkit.Read(t, r.Addr, allLogs).Cursor+`"}]`, api.CodeInvalidParams, "belongs to the logs stream")
}
