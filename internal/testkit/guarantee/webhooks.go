package guarantee

import (
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/receiver"
)

// Webhooks is a soak's webhooks: some of each stream, and some of a list.
type Webhooks struct {
	// Witness takes every update, so each new block brings it a message.
	Witness *Webhook
	// OfList are for List.Verify.
	OfList []*Client

	plain, all []*Webhook
}

// RecordWebhooks makes them at a server.
func RecordWebhooks(t testing.TB, addr string, traffic *testkit.Traffic, list *List) *Webhooks {
	t.Helper()
	ws := new(Webhooks)
	for _, q := range []testkit.Query{
		{Stream: testkit.Updates}, {Stream: testkit.Transfers}, {Stream: testkit.Logs},
		testkit.Query{Stream: testkit.Receipts}.With("finality", 3),
		traffic.Query(),
		// This one is mostly quiet, and so has passed blocks that its stored position hasn't.
		testkit.Query{Stream: testkit.Transfers, Kinds: []string{"erc20"}, Tokens: []common.Address{testkit.OtherToken}}.With("progress", 1),
	} {
		ws.plain = append(ws.plain, RecordWebhook(t, q, addr))
	}
	ws.Witness, ws.all = ws.plain[0], slices.Clone(ws.plain)
	for _, stream := range []testkit.Stream{testkit.Receipts, testkit.Transfers} {
		w := RecordWebhook(t, list.Query(stream), addr)
		ws.OfList, ws.all = append(ws.OfList, w.Client), append(ws.all, w)
	}
	return ws
}

// FailOne has one of the receivers fail its next message, in one of the ways.
func (ws *Webhooks) FailOne(random *testkit.Traffic) {
	faults := []receiver.Fault{receiver.Refuse, receiver.TakeAndRefuse, receiver.TakeAndHangUp, receiver.TakeAndStall}
	ws.all[random.IntN(len(ws.all))].FailNext(faults[random.IntN(len(faults))])
}

// Faults returns how many have struck.
func (ws *Webhooks) Faults() (n int) {
	for _, w := range ws.all {
		n += w.Counts().Faults
	}
	return n
}

// Verify fails the test unless each of those that name no list keeps every guarantee up to the chain's
// head, or if any receiver has had more than so many late repeats. It logs what they all met.
func (ws *Webhooks) Verify(t testing.TB, chain *testkit.Chain, late int) {
	t.Helper()
	for _, w := range ws.plain {
		end := chain.Head()
		if depth, is := w.History().Query.Options["finality"].(int); is {
			end = chain.Chain().GetBlockByNumber(end.NumberU64() - uint64(depth))
		}
		w.Verify(t, chain.Oracle, end)
	}
	testkit.OK(t, Balanced(ws.plain[1].History().Items, ws.Witness.History().Items))
	var total receiver.Counts
	var items, removals int
	for _, w := range ws.all {
		h, counts := w.History(), w.Counts()
		if counts.Late > late {
			t.Fatalf("%s: a message came again after a later one %d times; want at most %d", h.Query, counts.Late, late)
		}
		total.Messages, total.Repeats, total.Late = total.Messages+counts.Messages, total.Repeats+counts.Repeats, total.Late+counts.Late
		for _, it := range h.Items {
			if items++; it.Removed {
				removals++
			}
		}
	}
	t.Logf("%d webhooks: %d faults of receivers, %d messages, %d repeats of which %d were late, %d items of which %d were removals",
		len(ws.all), ws.Faults(), total.Messages, total.Repeats, total.Late, items, removals)
	if total.Repeats == 0 || removals == 0 {
		t.Fatal("the test needs both repeats and removals")
	}
}
