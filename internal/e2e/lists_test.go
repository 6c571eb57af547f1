package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

var listStreams = []testkit.Stream{testkit.Receipts, testkit.Updates, testkit.Transfers}

// recordList starts a client of a list on each stream. The number picks their transports.
func recordList(t *testing.T, list *guarantee.List, n int, server func() string) (clients []*guarantee.Client) {
	for i, stream := range listStreams {
		clients = append(clients, guarantee.Record(t, transport(n+i), list.Query(stream), server))
	}
	return clients
}

// paidTo selects the ether that is paid to addresses.
func paidTo(stream testkit.Stream, addresses ...common.Address) testkit.Query {
	q := testkit.Query{Stream: stream}
	for _, a := range addresses {
		if stream == testkit.Updates {
			q.Balance, q.Accounts = true, append(q.Accounts, a)
		} else {
			q.Addresses = append(q.Addresses, testkit.Entry{To: a})
		}
	}
	return q
}

// deposits is paidTo for the members of the list of that name.
func deposits(stream testkit.Stream) testkit.Query {
	return (&guarantee.List{Name: "deposits"}).Query(stream).With("progress", 0)
}

// everyWayWithAList runs test for each stream on each transport, with an empty list. They share a chain, and take turns.
func everyWayWithAList(t *testing.T, test func(t *testing.T, r *inprocess.Rig, feed *testkit.Feed, stream testkit.Stream)) {
	t.Parallel()
	r := inprocess.NewRig(t)
	for _, stream := range listStreams {
		t.Run(string(stream), func(t *testing.T) {
			testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
				testkit.AddToList(t, r.Addr, "deposits")
				feed := tr.Open(t, r.Addr, deposits(stream))
				feed.Expect(t, testkit.End(r.Sync()))
				test(t, &inprocess.Rig{Chain: r.For(t), Server: r.Server}, feed, stream)
				testkit.Result[bool](t, r.Addr, "ethpush_deleteList", "deposits")
			})
		})
	}
}

func expectUntil(t *testing.T, feed *testkit.Feed, end testkit.Block, want ...[]testkit.Item) {
	t.Helper()
	testkit.Same(t, testkit.WithoutMarkers(feed.Until(t, end)), slices.Concat(want...))
}

func TestAnAddressIsMatchedFromTheVeryNextBlockAlsoInOneThatReplacesAnother(t *testing.T) {
	everyWayWithAList(t, func(t *testing.T, r *inprocess.Rig, feed *testkit.Feed, stream testkit.Stream) {
		who, fork := testkit.Addresses(0, 2), r.Head()
		payBoth := func(wei int64) []testkit.Tx {
			return []testkit.Tx{testkit.Pay(byAlice, who[0], wei), testkit.Pay(byAlice, who[1], wei)}
		}
		expectUntil(t, feed, r.Add(payBoth(1)...)) // an empty list matches nothing

		testkit.AddToList(t, r.Addr, "deposits", who[0])
		next := r.Add(testkit.Pay(byAlice, who[0], 2))
		expectUntil(t, feed, next, r.Want(paidTo(stream, who[0]), next))

		// Its number is below that of any block that the server had at the time of the edit.
		testkit.AddToList(t, r.Addr, "deposits", who[1])
		replacement := r.Move(r.On(fork, payBoth(3)...))
		got := slices.DeleteFunc(testkit.WithoutMarkers(feed.Until(t, replacement)), func(it testkit.Item) bool { return it.Removed })
		testkit.Same(t, got, r.Want(paidTo(stream, who...), replacement))
	})
}

func TestARemovedAddressStopsMatchingButItsDepositIsTakenBack(t *testing.T) {
	everyWayWithAList(t, func(t *testing.T, r *inprocess.Rig, feed *testkit.Feed, stream testkit.Stream) {
		testkit.AddToList(t, r.Addr, "deposits", stranger)
		fork := r.Head()
		paid := r.Add(testkit.Pay(byAlice, stranger, 1))
		deposit := r.Want(paidTo(stream, stranger), paid)
		expectUntil(t, feed, paid, deposit)

		testkit.RemoveFromList(t, r.Addr, "deposits", stranger)
		expectUntil(t, feed, r.Move(r.On(fork, testkit.Pay(byAlice, stranger, 2))), testkit.Removals(deposit))
	})
}

func TestADepositIsTakenBackAfterItsAddressWasRemovedAndTheServerRestarted(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	testkit.AddToList(t, r.Addr, "deposits", stranger)
	feed, fork := testkit.Polling.Open(t, r.Addr, deposits(testkit.Transfers)), r.Head()
	paid := r.Add(testkit.Pay(byAlice, stranger, 1))
	deposit := r.Want(paidTo(testkit.Transfers, stranger), paid)
	expectUntil(t, feed, paid, deposit)
	testkit.RemoveFromList(t, r.Addr, "deposits", stranger)
	r.Restart()
	expectUntil(t, feed, r.Follow(r.On(fork)), testkit.Removals(deposit))
}

func TestWhoeverNamesADeletedListEndsAtOnceEvenIfItIsMadeAgain(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	q := deposits(testkit.Transfers)
	testkit.AddToList(t, r.Addr, "deposits", stranger)
	polledBefore, neverPolled := testkit.Polling.Open(t, r.Addr, q), testkit.Polling.Open(t, r.Addr, q)
	r.Restart()
	live, waiting := testkit.WebSocket.Open(t, r.Addr, q), testkit.WebSocket.Open(t, r.Addr, q.With("fromBlock", 1000))
	other := testkit.WebSocket.Open(t, r.Addr, paidTo(testkit.Transfers, bob).With("progress", 0).ByLists(t, r.Addr))
	head := r.Extend()
	live.Until(t, head)
	polledBefore.Until(t, head)

	testkit.Result[bool](t, r.Addr, "ethpush_deleteList", "deposits")
	refused(t, testkit.WebSocket, r.Addr, q, api.CodeNotFound)
	testkit.AddToList(t, r.Addr, "deposits", stranger)
	for _, feed := range []*testkit.Feed{live, waiting} {
		_, err := feed.Next(testkit.Context(t))
		if code, reason := testkit.Closed(err); code != api.CloseSubscriptionEnded || reason != fmt.Sprintf(`-32000 %s: list not found: "deposits"`, feed.ID) {
			t.Errorf("got %v", err)
		}
	}
	for _, feed := range []*testkit.Feed{polledBefore, neverPolled} {
		_, err := feed.Poll(testkit.Context(t))
		testkit.Contains(t, refusal(t, err, api.CodeNotFound).Message, "list not found")
	}
	next := r.Add(testkit.Pay(byAlice, bob, 1))
	expectUntil(t, other, next, r.Want(paidTo(testkit.Transfers, bob), next))
}

func TestAListSelectsWhatItsAddressesWouldWhereverItStands(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	key, to := []hexutil.Bytes{alice[:]}, []common.Address{alice}
	var queries []testkit.Query
	for _, q := range []testkit.Query{
		{Stream: testkit.Receipts, Addresses: []testkit.Entry{{From: alice}}},
		{Stream: testkit.Receipts, Addresses: []testkit.Entry{{From: bob, To: testkit.Token, Topic: alice}}},
		{Stream: testkit.Updates, Accounts: []common.Address{carol, testkit.Token}},
		{Stream: testkit.Updates, Keys: key},
		{Stream: testkit.Updates, Keys: key, Accounts: []common.Address{testkit.OtherToken}},
		{Stream: testkit.Updates, Balance: true, Keys: key, Accounts: to},
		{Stream: testkit.Transfers, Addresses: []testkit.Entry{{To: carol}, {From: alice, To: bob}}},
		{Stream: testkit.Transfers, Kinds: []string{"erc20"}, Tokens: []common.Address{testkit.OtherToken}},
	} {
		queries = append(queries, q.ByLists(t, r.Addr))
	}
	txs := append(slices.Clone(busy), testkit.Invoke(byCarol, testkit.OtherToken, contracts.Token.Call("mint", alice, 7)))
	for i, got := range observe(t, r, txs, queries...) {
		if len(got) == 0 {
			t.Errorf("%s selects nothing", queries[i])
		}
	}
}

// The block is large enough for its matches to be kept for others who ask the same.
func TestHistoryIsThatOfTodaysMembers(t *testing.T) {
	t.Parallel()
	r, who := inprocess.NewRig(t), testkit.Addresses(0, 40)
	var txs []testkit.Tx
	for _, a := range who {
		txs = append(txs, testkit.Withdraw(a, 1), testkit.Withdraw(a, 2))
	}
	block := r.Extend(txs...)
	for i := range who {
		testkit.AddToList(t, r.Addr, "deposits", who[i])
		feed := testkit.Polling.Open(t, r.Addr, deposits(testkit.Transfers).With("fromBlock", 1))
		expectUntil(t, feed, block, r.Want(paidTo(testkit.Transfers, who[:i+1]...), block))
	}
}

func TestAfterKillNineEveryAcknowledgedEditIsThereAndNoneByHalf(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	server := testkit.Serve(t, testkit.NewChain(t, devnet.Config{}).WSURL())
	list, random := guarantee.NewList(t, server.Addr, "deposits"), rand.New(rand.NewPCG(*seed, 0))
	for range 8 {
		ctx, cancel := context.WithCancel(t.Context())
		var editors sync.WaitGroup
		for _, n := range []int{1, 3000} {
			editors.Go(func() {
				for ctx.Err() == nil { // the checker is told which were acknowledged
					_, _ = list.Add(ctx, server.Addr, n)
					_ = list.Remove(ctx, server.Addr, 2)
				}
			})
		}
		_, err := list.Add(ctx, server.Addr, 5000)
		time.Sleep(time.Duration(random.IntN(50_000)) * time.Microsecond)
		server.Kill()
		cancel()
		editors.Wait()
		testkit.OK(t, err)
		server.Start()
		server.AwaitListening()
		testkit.OK(t, guarantee.Durable(list.Batches(), testkit.Must(testkit.GetList(t.Context(), server.Addr, list.Name))))
	}
}
