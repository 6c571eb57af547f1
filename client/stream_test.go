package client_test

import (
	"bytes"
	"context"
	"errors"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestTypedValuesAgreeWithTheNode(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r := newRig(t)
		before := r.State(r.Head())
		call := testkit.Invoke(1, testkit.Layouts, contracts.Layouts.Call("setMember", me, 77))
		call.Delegate = &testkit.Slots
		block := r.Extend(testkit.Pay(0, testkit.Addr(2), 1), call)
		tx, after := block.Transactions()[1].Hash(), r.State(block)
		c, opts := newClient(scheme+r.Addr), client.Options{FromBlock: new(block.NumberU64())}

		for got, err := range c.Receipts(testkit.Context(t), myFilter, opts) {
			if err != nil || got.TxHash != tx || got.From != me || *got.To != testkit.Layouts || got.Status != 1 || got.TransactionIndex != 1 {
				t.Fatalf("got %+v, error %v", got, err)
			}
			break
		}

		var got []*api.AccountUpdate
		for u, err := range c.AccountUpdates(testkit.Context(t), client.Activity(me), opts) {
			if err != nil || u.BlockHash != block.Hash() || u.BlockNumber != block.NumberU64() || u.TxHash != tx || u.TxIndex != 1 {
				t.Fatalf("got %+v, error %v", u, err)
			}
			if got = append(got, u); len(got) == 4 {
				break
			}
		}
		if want := (api.Change[uint64]{Previous: before.GetNonce(me), Value: after.GetNonce(me)}); *got[0].Nonce != want || got[0].Address != me {
			t.Errorf("got %s, want the nonces %v", got[0].Raw, want)
		}
		if b := got[1].Balance; b.Previous.Cmp(before.GetBalance(me).ToBig()) != 0 || b.Value.Cmp(after.GetBalance(me).ToBig()) != 0 {
			t.Errorf("got the balances %v", b)
		}
		if code := got[2].Code; len(code.Previous) != 0 || !bytes.Equal(code.Value, types.AddressToDelegation(testkit.Slots)) {
			t.Errorf("got the code %v", code)
		}
		slot := got[3].Slots[0]
		hashed := common.BigToHash(new(big.Int).Add(crypto.Keccak256Hash(slot.Preimages[0]).Big(), big.NewInt(2)))
		if slot.Address != testkit.Layouts || slot.Slot != hashed || slot.Offset != 2 || slot.Value.Big().Int64() != 77 || slot.Previous != (common.Hash{}) {
			t.Errorf("got the slot %+v", slot)
		}
	})
}

func TestDisconnectBeforeAnyItemLosesNothing(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r := newRig(t)
		relay := testkit.NewRelay(t, scheme+r.Addr)
		var missed testkit.Block
		opts := onStart(func() {
			relay.Cut()
			missed = r.Extend(testkit.Pay(0, me, 1))
		})
		opts.OnRetry = func(error) { relay.Restore() }
		got := take(t, newClient(relay.URL).Receipts(testkit.Context(t), myFilter, opts), 1, nil)
		testkit.Same(t, got, r.Want(myQuery, missed))
	})
}

func TestCursorResumesInsideABlock(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r := newRig(t)
		block := r.Extend(slices.Repeat([]testkit.Tx{testkit.Pay(0, me, 1)}, 5)...)
		c, opts := newClient(scheme+r.Addr), client.Options{FromBlock: new(block.NumberU64())}
		got := take(t, c.Receipts(testkit.Context(t), myFilter, opts), 2, nil)
		opts.Cursor = got[1].Cursor
		got = append(got, take(t, c.Receipts(testkit.Context(t), myFilter, opts), 3, nil)...)
		testkit.Same(t, got, r.Want(myQuery, block))
	})
}

// The second server takes over by the other transport, across a re-org.
func TestFailover(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r := newRig(t)
		fork := r.Head()
		old := r.Extend(testkit.Pay(0, me, 1), testkit.Pay(0, me, 2))
		relay := testkit.NewRelay(t, scheme+inprocess.Serve(t, r.Chain, app.Config{}).Addr)
		other := map[string]string{"ws://": "http://", "http://": "ws://"}[scheme]
		replacement := r.On(fork, testkit.Pay(2, me, 3))

		c := newClient(scheme+testkit.FreeAddr(t), relay.URL, other+r.Addr)
		got := take(t, c.Receipts(testkit.Context(t), myFilter, client.Options{FromBlock: new(old.NumberU64())}), 5, func(n int) {
			switch n {
			case 1:
				relay.Cut()
			case 2:
				r.Move(replacement)
			}
		})
		sent := r.Want(myQuery, old)
		testkit.Same(t, got, slices.Concat(sent, testkit.Removals(sent), r.Want(myQuery, replacement)))
	})
}

func TestAServerThatRetainsTooLittleIsPassedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	early := r.Extend(testkit.Pay(0, me, 1))
	r.Grow(4)
	c := newClient("ws://"+inprocess.Serve(t, r.Chain, app.Config{StartBlock: new(uint64(5))}).Addr, "ws://"+r.Addr)
	got := take(t, c.Receipts(testkit.Context(t), myFilter, client.Options{FromBlock: new(early.NumberU64())}), 1, nil)
	testkit.Same(t, got, r.Want(myQuery, early))
}

// The server has no reads. Each of the first polls is carried out, and then its reply is lost, or its filter is.
func TestPollingSurvivesLostRepliesAndFilters(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	blocks := r.Grow(6, testkit.Pay(0, me, 1))
	r.Sync()
	proxy := nodes.NewProxy(t, "http://"+r.Addr)
	faults := make(chan func(*nodes.Exchange), 3)
	lose := func(x *nodes.Exchange) { x.Forward(); x.HangUp = true }
	faults <- lose
	proxy.SetFault(func(x *nodes.Exchange) {
		if refuseReads(x); len(x.Find("eth_getFilterChanges")) > 0 && len(faults) > 0 {
			(<-faults)(x)
		}
	})
	opts := client.Options{FromBlock: new(blocks[0].NumberU64())}
	got := take(t, newClient(proxy.HTTPURL()).Receipts(testkit.Context(t), myFilter, opts), 7, func(n int) {
		if n == 6 {
			blocks = append(blocks, r.Extend(testkit.Pay(0, me, 2)))
			faults <- lose
			faults <- func(x *nodes.Exchange) { x.Calls[0].Fail(api.CodeNotFound, "filter not found") }
			faults <- func(x *nodes.Exchange) { x.Status = 429 }
		}
	})
	testkit.Same(t, got, r.Want(myQuery, blocks...))
	if len(faults) > 0 {
		t.Errorf("%d faults were never met", len(faults))
	}
}

func TestWhatCannotWorkIsAnError(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r := newRig(t)
		c, ctx := newClient(scheme+r.Addr), testkit.Context(t)
		receipts := func(c *client.Client, filter client.ReceiptFilter, opts client.Options) error {
			return failure(c.Receipts(ctx, filter, opts))
		}
		for want, err := range map[string]error{
			"lists nothing":      receipts(c, client.Involving(), client.Options{}),
			"both All":           receipts(c, client.ReceiptFilter{All: true, TxHashes: []common.Hash{{1}}}, client.Options{}),
			"lists no account":   failure(c.AccountUpdates(ctx, client.Activity(), client.Options{})),
			"selects nothing":    failure(c.AccountUpdates(ctx, client.AccountFilter{AllAccounts: true}, client.Options{})),
			"log filter lists":   failure(c.Logs(ctx, client.LogFilter{Topics: [][]common.Hash{{}}}, client.Options{})),
			"code -32602":        receipts(c, myFilter, client.Options{Cursor: "nonsense"}),
			"has no URL":         receipts(newClient(), myFilter, client.Options{}),
			"URL 1 is not":       receipts(newClient(r.Addr), myFilter, client.Options{}),
			"connection refused": receipts(newClient(scheme+testkit.FreeAddr(t)+"/secret"), myFilter, client.Options{}),
		} {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v, want %q", err, want)
			}
		}

		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if err := failure(c.Receipts(ctx, myFilter, onStart(cancel))); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled stream ended with %v", err)
		}
	})
}
