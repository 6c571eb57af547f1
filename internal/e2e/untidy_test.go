package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

// untidy is geth behind a proxy that replaces some of its answers.
type untidy struct {
	*testkit.Chain
	proxy *nodes.Proxy

	mu    sync.Mutex
	edits []func(*nodes.Call)
}

func newUntidy(t *testing.T) *untidy {
	u := &untidy{Chain: testkit.NewChain(t, devnet.Config{})}
	u.proxy = nodes.NewProxy(t, u.HTTPURL())
	u.proxy.SetFault(func(x *nodes.Exchange) {
		x.Forward()
		u.mu.Lock()
		defer u.mu.Unlock()
		for _, edit := range u.edits {
			for _, c := range x.Calls {
				edit(c)
			}
		}
	})
	return u
}

func (u *untidy) edit(edit func(*nodes.Call)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.edits = append(u.edits, edit)
}

func (u *untidy) serve(t *testing.T, cfg app.Config) *inprocess.Rig {
	cfg.Upstream = upstream.Config{URLs: []string{u.proxy.WSURL()}}
	return inprocess.Serve(t, u.Chain, cfg)
}

// afterSkipping builds a block whose parent, as the node tells it, lies that many heights further down than usual.
func (u *untidy) afterSkipping(parent testkit.Block, heights int, txs ...testkit.Tx) testkit.Block {
	hidden := u.Branch(parent, heights)
	block := u.On(last(hidden), txs...)
	u.edit(func(c *nodes.Call) {
		c.Replace(`"parentHash":"`+block.ParentHash().Hex(), `"parentHash":"`+parent.Hash().Hex())
		for i, b := range hidden {
			switch {
			case !strings.Contains(string(c.Params), b.Hash().Hex()) && !strings.Contains(string(c.Result), `"hash":"`+b.Hash().Hex()):
			case i%2 == 0:
				c.Fail(12, "requested epoch was a null round")
			default:
				c.Answer("null")
			}
		}
	})
	return block
}

func TestSkippedHeights(t *testing.T) {
	t.Parallel()
	for _, q := range []testkit.Query{allReceipts, {Stream: testkit.Updates, Accounts: of(alice, bob)}} {
		t.Run(string(q.Stream), func(t *testing.T) {
			t.Parallel()
			u, pay := newUntidy(t), testkit.Pay(byAlice, bob, 1)
			one := u.Add(pay)
			four := u.afterSkipping(one, 2, pay)
			five := u.On(four, pay)
			seven := u.Move(u.afterSkipping(five, 1, pay))
			// geth did run the hidden blocks, so replay would find their traces in the system contracts.
			r := u.serve(t, app.Config{AccountSource: "trace", StartBlock: new(uint64(2))})
			q = q.With("progress", 0).With("includeRemoved", true)
			feed, deep := testkit.WebSocket.Open(t, r.Addr, q.With("fromBlock", 2)), testkit.Polling.Open(t, r.Addr, q.With("finality", 1))
			client, heads := testkit.Must(ethclient.Dial("ws://"+r.Addr)), make(chan struct{ Hash common.Hash }, 8)
			defer client.Close()
			testkit.Must(client.Client().EthSubscribe(t.Context(), heads, "newHeads"))
			feed.Expect(t, append([]testkit.Item{testkit.End(one)}, marked(r, q, four, five, seven)...)...)
			deep.Expect(t, testkit.End(five))

			eleven := r.Follow(u.afterSkipping(seven, 3, pay))
			feed.Expect(t, marked(r, q, eleven)...)
			deep.Expect(t, marked(r, q, seven)...)

			// One re-org keeps height 8 empty and fills 9, and the next empties that again.
			nine := u.afterSkipping(seven, 1, pay, pay)
			r.Follow(nine)
			feed.Expect(t, slices.Concat(testkit.Removals(r.Want(q, eleven)), []testkit.Item{testkit.End(seven)}, marked(r, q, nine))...)
			ten := r.Follow(u.afterSkipping(seven, 2, pay, pay, pay))
			feed.Expect(t, slices.Concat(testkit.Removals(r.Want(q, nine)), []testkit.Item{testkit.End(seven)}, marked(r, q, ten))...)
			for _, want := range []testkit.Block{eleven, nine, ten} {
				testkit.Eventually(t, "a head has come", func() bool { return len(heads) > 0 })
				testkit.Equal(t, "the next head", []common.Hash{(<-heads).Hash}, want.Hash())
			}
		})
	}
}

func TestMoreSkippedHeightsThanOneFetchTakes(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	u := newUntidy(t)
	u.Add()
	r := u.serve(t, app.Config{AccountSource: "off"})
	feed := testkit.WebSocket.Open(t, r.Addr, allReceipts)
	block := r.Follow(u.afterSkipping(u.Head(), 260, busy...))
	feed.Expect(t, r.Want(allReceipts, block)...)
}

// listAgain has the node list a transaction at the end of a block too. Its receipt and its traces are those
// of its first time, and name the later block only if moved.
func (u *untidy) listAgain(t *testing.T, first, block testkit.Block, moved bool) {
	client, tx := u.Attach(), first.Transactions()[0].Hash()
	t.Cleanup(client.Close)
	var (
		whole    json.RawMessage
		receipts []json.RawMessage
	)
	testkit.OK(t, client.Call(&whole, "eth_getTransactionByBlockHashAndIndex", first.Hash(), "0x0"))
	testkit.OK(t, client.Call(&receipts, "eth_getBlockReceipts", first.Hash()))
	receipt := receipts[0]
	if moved {
		receipt = json.RawMessage(strings.ReplaceAll(string(receipt), first.Hash().Hex(), block.Hash().Hex()))
	}
	add := func(list, item json.RawMessage) json.RawMessage {
		var items []json.RawMessage
		_ = json.Unmarshal(list, &items)
		return testkit.Must(json.Marshal(append(items, item)))
	}
	u.edit(func(c *nodes.Call) {
		var fields map[string]json.RawMessage
		switch {
		case json.Unmarshal(c.Result, &fields) == nil && string(fields["hash"]) == `"`+block.Hash().Hex()+`"`:
			item := testkit.Must(json.Marshal(tx))
			if strings.Contains(string(c.Params), "true") {
				item = whole
			}
			fields["transactions"] = add(fields["transactions"], item)
			c.Result = testkit.Must(json.Marshal(fields))
		case c.Param(0) != block.Hash().Hex() && c.Param(0) != hexNumber(block) || c.Error != nil:
		case c.Method == "eth_getBlockReceipts":
			c.Result = add(c.Result, receipt)
		case c.Method == "debug_traceBlockByHash":
			var params, traces []json.RawMessage
			if json.Unmarshal(c.Params, &params) == nil && client.Call(&traces, c.Method, first.Hash(), params[1]) == nil {
				c.Result = add(c.Result, traces[0])
			}
		}
	})
}

func TestATransactionIsDeliveredOnceOnABranch(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"replay", "trace"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			u, pay := newUntidy(t), testkit.Pay(byCarol, bob, 1)
			first := u.On(u.Head(), busy[1], pay)
			before := u.Branch(first, 2, pay)
			u.listAgain(t, first, first, false)
			u.listAgain(t, first, before[0], true)
			u.listAgain(t, first, before[1], false)
			u.Move(last(before))
			r := u.serve(t, app.Config{AccountSource: source})
			queries := []testkit.Query{allReceipts, {Stream: testkit.Updates, Accounts: of(bob, carol)}}
			var feeds []*testkit.Feed
			for i := range queries {
				queries[i] = queries[i].With("progress", 0).With("includeRemoved", true)
				feeds = append(feeds, testkit.WebSocket.Open(t, r.Addr, queries[i].With("fromBlock", 1)))
				feeds[i].Take(t, 1)
			}
			expect := func(blocks ...testkit.Block) {
				t.Helper()
				for i, q := range queries {
					feeds[i].Expect(t, marked(r, q, blocks...)...)
				}
			}
			expect(first, before[0], before[1])
			live := u.Branch(last(before), 2, pay)
			u.listAgain(t, first, live[0], true)
			u.listAgain(t, live[0], live[1], false)
			expect(r.Follow(live[0]), r.Follow(live[1]))

			// On another branch it is new, though the journal has it at a lower number.
			other := u.On(u.On(last(before)), pay)
			testkit.Equal(t, "its hash", []common.Hash{other.Transactions()[0].Hash()}, live[0].Transactions()[0].Hash())
			r.Follow(other)
			for i, q := range queries {
				testkit.Same(t, testkit.WithoutMarkers(feeds[i].Until(t, other)), append(testkit.Removals(r.Want(q, live...)), r.Want(q, other)...))
			}

			r.Restart()
			next := u.On(other, pay)
			u.listAgain(t, first, next, true)
			r.Follow(next)
			q := queries[0].With("fromBlock", next.NumberU64())
			testkit.Same(t, testkit.WithoutMarkers(testkit.WebSocket.Open(t, r.Addr, q).Until(t, next)), r.Want(q, next))
		})
	}
}
