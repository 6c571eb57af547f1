package e2e_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

var everyUpdate = testkit.Query{Stream: testkit.Updates, Options: map[string]any{"progress": 0, "fromBlock": 1}}

func TestTraceAndReplaySendTheSame(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	geth := testkit.NewChain(t, devnet.Config{})
	open := func(mode string, fault nodes.Fault) *testkit.Feed {
		proxy := nodes.NewProxy(t, geth.WSURL())
		proxy.SetFault(fault)
		server := inprocess.Start(t, app.Config{AccountSource: mode}, proxy.WSURL())
		testkit.AwaitHead(t, server.Addr, geth.Head())
		return testkit.WebSocket.Open(t, server.Addr, everyUpdate)
	}
	replayed := open("replay", nil)
	traced := []*testkit.Feed{open("trace", nil), open("trace", withoutTracers("keccak256PreimageTracer"))}
	// The cursors name places in the chain, so they are the same too.
	until := func(feed *testkit.Feed, head testkit.Block) (items []testkit.Item, cursors []string) {
		for _, item := range feed.Until(t, head) {
			if !item.Marker && item.Fields()["cause"] != "system" {
				items, cursors = append(items, item), append(cursors, item.Cursor)
			}
		}
		return items, cursors
	}

	traffic := testkit.NewTraffic(geth, 1)
	traffic.MaxTxs = 10
	var all []byte
	for range 25 {
		head := traffic.Move(4)
		want, wantCursors := until(replayed, head)
		for _, feed := range traced {
			got, cursors := until(feed, head)
			testkit.Same(t, got, want)
			for i, item := range got {
				if cursors[i] != wantCursors[i] {
					t.Fatalf("the cursors differ at %s", item)
				}
			}
		}
		for _, item := range want {
			all = append(all, item.Text()...)
		}
	}
	for _, kind := range []string{"preKeccak256StorageKey", "offset", "codeUpdate", `"cause":"withdrawal"`, `"removed":true`} {
		if !bytes.Contains(all, []byte(kind)) {
			t.Errorf("no update had %s", kind)
		}
	}
}

func withoutTracers(names ...string) nodes.Fault {
	return func(x *nodes.Exchange) {
		for _, call := range x.Calls {
			if slices.ContainsFunc(names, func(name string) bool { return bytes.Contains(call.Params, []byte(name)) }) {
				call.Fail(-32602, "unsupported tracer type")
			}
		}
	}
}

func TestRefusalSaysWhatWouldProvideTheUpdates(t *testing.T) {
	t.Parallel()
	rules := devnet.MainnetRules()
	rules.ChainID = common.Big3
	geth := testkit.NewChain(t, devnet.Config{Genesis: testkit.Genesis(rules)})
	byKey := map[string]any{"preKeccak256StorageKey": testkit.Addr(0)}
	for want, fault := range map[string]nodes.Fault{
		"--genesis":               nodes.Without("debug_"),
		"keccak256PreimageTracer": withoutTracers("keccak256PreimageTracer", "erc7562Tracer"),
	} {
		proxy := nodes.NewProxy(t, geth.WSURL())
		proxy.SetFault(fault)
		server := inprocess.Start(t, app.Config{}, proxy.WSURL())
		testkit.Await(t, func() error {
			if testkit.GetStatus(t, server.Addr).AccountUpdates.Source == "" {
				return errors.New("no source is chosen yet")
			}
			return nil
		})
		testkit.AwaitReady(t, server.Addr)
		_, err := testkit.WebSocket.TryOpen(t, server.Addr, testkit.Updates, byKey)
		if testkit.Code(err) != api.CodeUnsupported || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want -32004 with %q", err, want)
		}
	}
}

func TestABlockTakesAtMostSixRoundTrips(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	geth := testkit.NewChain(t, devnet.Config{})
	proxy := nodes.NewProxy(t, geth.WSURL())
	var forChanges atomic.Int64
	proxy.SetFault(func(x *nodes.Exchange) {
		if slices.ContainsFunc(x.Calls, func(c *nodes.Call) bool {
			return c.Method == "debug_traceBlockByHash" || bytes.Contains(c.Params, []byte("blockHash")) || bytes.Contains(c.Params, []byte("true"))
		}) {
			forChanges.Add(1)
		}
	})
	server := inprocess.Start(t, app.Config{}, proxy.WSURL())
	testkit.AwaitHead(t, server.Addr, geth.Head())
	feeds := make([]*testkit.Feed, 10)
	for i := range feeds {
		feeds[i] = testkit.WebSocket.Open(t, server.Addr, everyUpdate)
	}
	fresh := 0
	add := func(transfers, calls int) (all, changes int) {
		var txs []testkit.Tx
		for i := range transfers + calls {
			fresh++
			to := common.Address{0xf0, byte(fresh >> 8), byte(fresh)}
			tx := []testkit.Tx{
				testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", to, 1)),
				testkit.Invoke(1, testkit.Forwarder, contracts.Forwarder.Call("pay", to)).Paying(1),
			}[i%2]
			if i < transfers {
				tx = testkit.Pay(2, to, 1)
			}
			tx.Gas = 150_000
			txs = append(txs, tx, testkit.Withdraw(common.Address{0xf1, byte(i % 16)}, 1))
		}
		proxy.TakeTraffic()
		forChanges.Store(0)
		head := geth.Add(txs...)
		feeds[0].Until(t, head)
		all, changes = proxy.TakeTraffic().RoundTrips, int(forChanges.Load())
		for _, feed := range feeds[1:] {
			feed.Until(t, head)
		}
		return all, changes
	}
	add(0, 2) // which finds the rules, and caches the code

	for _, size := range [][2]int{{0, 0}, {1, 0}, {100, 0}, {0, 1}, {20, 100}} {
		// The follower also polls by the clock, so the least of a few counts is the block's own.
		var counts []int
		for range 4 {
			all, changes := add(size[0], size[1])
			if counts = append(counts, all); changes < 1 || changes > 5 { // the first two are made at once
				t.Errorf("%d transfers and %d calls: the changes took %d round trips, want 1 to 5", size[0], size[1], changes)
			}
		}
		t.Logf("%d transfers and %d calls: %d round trips", size[0], size[1], slices.Min(counts))
		if slices.Min(counts) > 6 {
			t.Errorf("%d transfers and %d calls took %v round trips, want at most 6", size[0], size[1], counts)
		}
	}
}
