package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/load"
)

func transactions(calls []load.Call) (txs []testkit.Tx) {
	for i, call := range calls {
		txs = append(txs, testkit.Tx{From: i, To: call.To, Gas: call.Gas, Data: call.Data})
	}
	return txs
}

func TestUnreadSocketsShareAHugeReceiptAndLoseNothing(t *testing.T) {
	testkit.SkipIfShort(t)
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	cfg := app.Config{AccountSource: "off", Admin: testkit.FreeAddr(t)}
	cfg.Server.Timeouts[quota.WriteTimeout] = time.Hour
	r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{}), cfg)
	const sockets, receiptBytes = 40, 14 << 20
	huge := r.Extend(transactions(load.EmptyLogs(load.LogsPerTransaction))...)
	bystander := testkit.WebSocket.Open(t, r.Addr, allReceipts)

	before := liveHeap()
	var unread []*testkit.Feed
	for i := range sockets {
		q := testkit.Query{Stream: testkit.Receipts, Options: map[string]any{"fromBlock": huge.NumberU64(), "includeCursor": i%2 == 0}}
		unread = append(unread, testkit.WebSocket.Open(t, r.Addr, q))
	}
	awaitMetric(t, r.Server, "notifications_total", sockets)
	next := r.Add(busy...)
	bystander.Expect(t, r.Want(allReceipts, next)...)
	// The journal's cache may have it too.
	if grown := liveHeap() - before; grown > 4*receiptBytes {
		t.Errorf("the heap grew by %d MB", grown>>20)
	}

	unread[0].Expect(t, r.Want(allReceipts, huge, next)...)
	for _, feed := range unread {
		feed.Close()
	}
	awaitMetric(t, r.Server, "unsent_bytes", 0)
}

func TestNestedInputsReachThoseWhomTheyNameAndNobodyElse(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r := inprocess.NewRig(t)
	named := []common.Address{{0xa1}, {0xa2}}
	everywhere, inToken := byKey(named[0][:]), byKey(named[1][:])
	everywhere.Accounts, inToken.Accounts = named[:1], []common.Address{{0x70}}
	inToken.Options = map[string]any{"progress": 0}
	wallet, tokenHolder := testkit.WebSocket.Open(t, r.Addr, everywhere), testkit.WebSocket.Open(t, r.Addr, inToken)
	tokenHolder.Expect(t, testkit.End(r.Head()))

	// That is more than a group will match for one socket.
	block := r.Add(transactions(slices.Repeat(load.NestedInputs(20, named), 8))...)
	want := r.Want(everywhere, block)
	if len(want) == 0 {
		t.Fatal("the block names nobody")
	}
	wallet.Expect(t, want...)
	tokenHolder.Expect(t, testkit.End(block))
}
