package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/upstream"
)

func TestReceiptFilters(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	txs := []testkit.Tx{
		0: testkit.Pay(byAlice, bob, 1),
		1: testkit.Pay(byBob, alice, 1),
		2: testkit.Invoke(byBob, testkit.Token, contracts.Token.Call("mint", alice, 5)),
		3: {From: byCarol, Data: contracts.Mortal.Creation},
		4: testkit.Invoke(byCarol, testkit.Token, contracts.Token.Call("transfer", alice, 99)), // fails
		5: testkit.Pay(byAlice, alice, 1),
		6: testkit.Invoke(byCarol, testkit.Forwarder, contracts.Forwarder.Call("pay", alice)).Paying(1),
	}
	hashes := r.On(r.Head(), txs...).Transactions()
	type entries = []testkit.Entry
	cases := []struct {
		name  string
		query testkit.Query
		want  string
	}{
		{"neither list", testkit.Query{}, "0123456"},
		{"from", testkit.Query{Addresses: entries{{From: alice}}}, "05"},
		{"to", testkit.Query{Addresses: entries{{To: alice}}}, "15"},
		{"topic", testkit.Query{Addresses: entries{{Topic: alice}}}, "2"},
		{"an entry needs all it has", testkit.Query{Addresses: entries{{From: bob, To: testkit.Token}, {From: carol, Topic: alice}}}, "2"},
		{"two entries match once", testkit.Query{Addresses: entries{{From: alice}, {To: alice}, {From: alice, To: alice}}}, "015"},
		{"a creation's to", testkit.Query{Addresses: entries{{To: crypto.CreateAddress(carol, 0)}}}, "3"},
		{"a failed transaction", testkit.Query{Addresses: entries{{From: carol, To: testkit.Token}}}, "4"},
		{"a bare address", testkit.Query{Addresses: entries{{From: bob}, {To: bob}}}.With("addresses", []string{bob.Hex()}), "012"},
		{"hashes", testkit.Query{Hashes: []common.Hash{hashes[6].Hash(), hashes[1].Hash(), {1}}}, "16"},
		{"either list", testkit.Query{Addresses: entries{{From: alice}}, Hashes: []common.Hash{hashes[0].Hash(), hashes[3].Hash()}}, "035"},
		{"hashes beside no addresses", testkit.Query{Hashes: []common.Hash{hashes[3].Hash()}}.With("addresses", entries{}), "3"},
		{"includeRemoved is off by default", testkit.Query{NoRemoved: true}.With("includeRemoved", nil), "0123456"},
		{"nobody", testkit.Query{Addresses: entries{{To: stranger}}}, ""},
	}
	var queries []testkit.Query
	for _, c := range cases {
		c.query.Stream = testkit.Receipts
		queries = append(queries, c.query)
	}
	for i, items := range observe(t, r, txs, queries...) {
		got := ""
		for _, it := range items {
			got += strings.TrimPrefix(it.Fields()["transactionIndex"].(string), "0x")
		}
		if got != cases[i].want {
			t.Errorf("%s: got transactions %q, want %q", cases[i].name, got, cases[i].want)
		}
	}
}

func TestEmptyListsNeverMeanTheWholeChain(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		refused(t, tr, r.Addr, allReceipts.With("addresses", []string{}), -32602)
		refused(t, tr, r.Addr, allUpdates.With("balance", false).With("storageSlots", []string{}), -32602)
		_, err := tr.TryOpen(t, r.Addr, testkit.Updates, struct{}{}, []string{})
		refusal(t, err, -32602)
	})
}

func TestNodesFormIsAnArrayForEachBlock(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	start := r.Head()
	a, empty := r.On(start, busy...), r.On(start)
	b := r.On(empty, busy...)
	wanted := a.Transactions()[1].Hash()
	byHash := testkit.Query{Stream: testkit.Receipts, NoRemoved: true, Hashes: []common.Hash{wanted}}
	plain := testkit.Query{Stream: testkit.Receipts, NoRemoved: true}

	ctx, socket := testkit.Context(t), testkit.Connect(t, r.Addr)
	open := func(params ...any) *testkit.Feed {
		return testkit.Must(testkit.Subscribe(ctx, socket, testkit.Receipts, params...))
	}
	arrays := map[*testkit.Feed]testkit.Query{
		open(): plain, open(nil): plain, open(struct{}{}): plain,
		open(map[string]any{"transactionHashes": byHash.Hashes}): byHash,
	}
	singles := map[*testkit.Feed]testkit.Query{
		open(map[string]any{"addresses": nil}):                                                                                                 plain,
		open(map[string]any{"transactionHashes": byHash.Hashes, "fromBlock": nil}):                                                             byHash,
		testkit.Must(testkit.NewFilter(ctx, testkit.HTTP(r.Addr), testkit.Receipts)):                                                           plain,
		testkit.Must(testkit.NewFilter(ctx, testkit.Connect(t, r.Addr), testkit.Receipts, map[string]any{"transactionHashes": byHash.Hashes})): byHash,
	}
	// The second head abandons the first, and passes an empty block: neither sends anything.
	for _, head := range []testkit.Block{a, b} {
		r.Move(head)
		for feed, q := range arrays {
			var receipts []json.RawMessage
			testkit.OK(t, json.Unmarshal(testkit.Must(socket.Next(ctx, feed.ID)), &receipts))
			var got []testkit.Item
			for _, receipt := range receipts {
				got = append(got, testkit.Must(testkit.ParseItem(receipt)))
			}
			testkit.Same(t, got, r.Want(q, head))
		}
		for feed, q := range singles {
			feed.Expect(t, r.Want(q, head)...)
		}
	}
}

func TestGoEthereumsClientWorksUnchanged(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	ctx := testkit.Context(t)
	ours, nodes := testkit.Must(ethclient.Dial("ws://"+r.Addr)), testkit.Must(ethclient.Dial(r.WSURL()))
	defer ours.Close()
	defer nodes.Close()
	for _, query := range []func(testkit.Block) *ethereum.TransactionReceiptsQuery{
		func(testkit.Block) *ethereum.TransactionReceiptsQuery { return nil },
		func(testkit.Block) *ethereum.TransactionReceiptsQuery { return &ethereum.TransactionReceiptsQuery{} },
		func(b testkit.Block) *ethereum.TransactionReceiptsQuery {
			return &ethereum.TransactionReceiptsQuery{TransactionHashes: []common.Hash{b.Transactions()[1].Hash()}}
		},
	} {
		block := r.On(r.Sync(), busy...)
		var streams []chan []*types.Receipt
		for _, client := range []*ethclient.Client{ours, nodes} {
			stream := make(chan []*types.Receipt, 4)
			defer testkit.Must(client.SubscribeTransactionReceipts(ctx, query(block), stream)).Unsubscribe()
			streams = append(streams, stream)
		}
		r.Move(block)
		var got []string
		for _, stream := range streams {
			select {
			case receipts := <-stream:
				got = append(got, string(testkit.Must(json.Marshal(receipts))))
			case <-ctx.Done():
				t.Fatal("no receipts came")
			}
		}
		testkit.Equal(t, "ethpush's receipts beside geth's", got[:1], got[1])
	}
}

func TestUnsubscribeAndUninstall(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	ctx, socket := testkit.Context(t), testkit.Connect(t, r.Addr)
	dropped := testkit.Must(testkit.Subscribe(ctx, socket, testkit.Receipts, allReceipts.Params()...))
	kept := testkit.Must(testkit.Subscribe(ctx, socket, testkit.Receipts, allReceipts.Params()...))
	filter := testkit.Polling.Open(t, r.Addr, allReceipts)
	testkit.Same(t, testkit.Must(filter.Poll(ctx)), nil)

	end := func(conn testkit.Conn, method, id string) (ended bool, err error) {
		err = testkit.Call(ctx, conn, &ended, method, id)
		return ended, err
	}
	_, err := end(testkit.Connect(t, r.Addr), "eth_unsubscribe", kept.ID) // another connection's
	refusal(t, err, -32000)
	testkit.Equal(t, "the replies", []bool{
		testkit.Must(end(socket, "eth_unsubscribe", dropped.ID)),
		testkit.Must(end(filter.Conn, "eth_uninstallFilter", filter.ID)),
		testkit.Must(end(filter.Conn, "eth_uninstallFilter", filter.ID)),
	}, true, true, false)
	_, again := end(socket, "eth_unsubscribe", dropped.ID)
	_, polled := filter.Poll(ctx)
	testkit.Equal(t, "the errors", []string{refusal(t, again, -32000).Message, refusal(t, polled, -32000).Message}, "subscription not found", "filter not found")

	for range 2 {
		kept.Expect(t, r.Want(allReceipts, r.Add(busy...))...)
	}
	if n := socket.Waiting(dropped.ID); n > 0 {
		t.Errorf("%d notifications came after eth_unsubscribe", n)
	}
	for _, id := range []string{dropped.ID, kept.ID, filter.ID} {
		if n, err := hexutil.DecodeBig(id); err != nil || n.BitLen() > 128 || n.BitLen() < 80 {
			t.Errorf("the ID %s isn't 16 random bytes as a quantity: %v", id, err)
		}
	}
}

func TestEachKindOfUpstreamURL(t *testing.T) {
	t.Parallel()
	ipc := filepath.Join(t.TempDir(), "ipc")
	chain := testkit.NewChain(t, devnet.Config{IPCPath: ipc})
	for i, url := range []string{chain.WSURL(), chain.HTTPURL(), ipc} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			observe(t, inprocess.Serve(t, chain.For(t), app.Config{Upstream: upstream.Config{URLs: []string{url}}}), busy, allReceipts, allUpdates)
		})
	}
}
