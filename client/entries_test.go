package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/testkit"
)

// history returns a stream's items from one block to another.
func history[F, T any](t *testing.T, open func(context.Context, F, client.Options) iter.Seq2[T, error], filter F, from, to testkit.Block) (items []testkit.Item) {
	ctx, cancel := context.WithCancel(testkit.Context(t))
	defer cancel()
	opts := client.Options{FromBlock: new(from.NumberU64()), OnProgress: func(p api.Progress) {
		if p.BlockHash == to.Hash() {
			cancel()
		}
	}}
	for value, err := range open(ctx, filter, opts) {
		if err == nil {
			items = append(items, testkit.Must(testkit.ParseItem(testkit.Must(json.Marshal(value)))))
		} else if !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
	return items
}

// The oracle knows no lists, so each query spells out the members.
func TestFiltersNameLists(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	start, traffic := r.Head(), testkit.NewTraffic(r.Chain, 7)
	traffic.MaxTxs = 20
	head := r.Follow(traffic.Branch(start, 40))
	blocks := r.Path(start, head)

	a, b, other := testkit.Addr(1), testkit.Addr(2), testkit.Addr(3)
	c, people, tokens := newClient("ws://"+r.Addr), []string{"people"}, []string{"tokens"}
	testkit.Must(c.AddToList(testkit.Context(t), "people", []common.Address{a, b}))
	testkit.Must(c.AddToList(testkit.Context(t), "tokens", []common.Address{testkit.Token}))

	type entries = []testkit.Entry
	type addresses = []common.Address
	keys := []hexutil.Bytes{a[:], b[:]}
	for name, test := range map[string]struct {
		filter any
		query  testkit.Query
	}{
		"receipts, bare":    {client.ReceiptFilter{Lists: people}, testkit.Query{Addresses: entries{{From: a}, {To: a}, {From: b}, {To: b}}}},
		"receipts from":     {client.ReceiptFilter{Matches: []client.Match{{FromList: "people", To: &testkit.Token}}}, testkit.Query{Addresses: entries{{From: a, To: testkit.Token}, {From: b, To: testkit.Token}}}},
		"receipts to":       {client.ReceiptFilter{Matches: []client.Match{{ToList: "tokens", Topic: &a}}}, testkit.Query{Addresses: entries{{To: testkit.Token, Topic: a}}}},
		"InvolvingLists":    {client.InvolvingLists("people"), testkit.Query{Addresses: entries{{From: a}, {To: a}, {Topic: a}, {From: b}, {To: b}, {Topic: b}}}},
		"accounts":          {client.AccountFilter{AccountLists: people, Accounts: addresses{other}, Balance: true}, testkit.Query{Accounts: addresses{a, b, other}, Balance: true}},
		"keys":              {client.AccountFilter{AccountLists: tokens, KeyLists: people}, testkit.Query{Accounts: addresses{testkit.Token}, Keys: keys}},
		"ActivityOfLists":   {client.ActivityOfLists("people"), testkit.Query{Accounts: addresses{a, b}, Keys: keys, Nonce: true, Balance: true, Code: true}},
		"transfers, bare":   {client.TransferFilter{Lists: people}, testkit.Query{Addresses: entries{{From: a}, {To: a}, {From: b}, {To: b}}}},
		"transfers from":    {client.TransferFilter{FromLists: people, To: addresses{other}}, testkit.Query{Addresses: entries{{From: a}, {From: b}, {To: other}}}},
		"transfers to":      {client.TransferFilter{ToLists: people, TokenLists: tokens}, testkit.Query{Addresses: entries{{To: a}, {To: b}}, Tokens: addresses{testkit.Token}}},
		"transfers between": {client.TransferFilter{Between: []client.Parties{{From: other, ToList: "people"}, {FromList: "people", To: testkit.Forwarder}}}, testkit.Query{Addresses: entries{{From: other, To: a}, {From: other, To: b}, {From: a, To: testkit.Forwarder}, {From: b, To: testkit.Forwarder}}}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []testkit.Item
			switch filter := test.filter.(type) {
			case client.ReceiptFilter:
				test.query.Stream, got = testkit.Receipts, history(t, c.Receipts, filter, blocks[0], head)
			case client.AccountFilter:
				test.query.Stream, got = testkit.Updates, history(t, c.AccountUpdates, filter, blocks[0], head)
			case client.TransferFilter:
				test.query.Stream, got = testkit.Transfers, history(t, c.Transfers, filter, blocks[0], head)
			}
			if testkit.Same(t, got, r.Want(test.query, blocks...)); len(got) == 0 {
				t.Error("the traffic has no match")
			}
		})
	}
}

func TestMistakesWithListsAreErrors(t *testing.T) {
	t.Parallel()
	c, ctx, opts := newClient("ws://"+newRig(t).Addr), testkit.Context(t), client.Options{}
	mine := []string{"mine"}
	for want, err := range map[string]error{
		"lists nothing":             failure(c.Receipts(ctx, client.InvolvingLists(), opts)),
		"both All and":              failure(c.Receipts(ctx, client.ReceiptFilter{All: true, Lists: mine}, opts)),
		"both Topic and TopicList":  failure(c.Receipts(ctx, client.ReceiptFilter{Matches: []client.Match{{Topic: &me, TopicList: "mine"}}}, opts)),
		"lists no account":          failure(c.AccountUpdates(ctx, client.ActivityOfLists(), opts)),
		"both AllAccounts":          failure(c.AccountUpdates(ctx, client.AccountFilter{AllAccounts: true, AccountLists: mine, Nonce: true}, opts)),
		"both To and ToList":        failure(c.Transfers(ctx, client.TransferFilter{Between: []client.Parties{{To: me, ToList: "mine"}}}, opts)),
		"tokens: the list is empty": failure(c.Transfers(ctx, client.TransferFilter{AllAddresses: true, TokenLists: []string{}}, opts)),
		`list not found: "mine"`:    failure(c.Transfers(ctx, client.TransferFilter{ToLists: mine}, opts)),
	} {
		testkit.Contains(t, fmt.Sprint(err), want)
	}
}
