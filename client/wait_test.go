package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// waitThrough calls WaitForReceipt for block's first transaction, through a proxy with a fault.
func waitThrough(t *testing.T, url string, block testkit.Block, finality client.Finality, fault nodes.Fault) {
	t.Helper()
	proxy := nodes.NewProxy(t, url)
	proxy.SetFault(fault)
	got, err := newClient(proxy.HTTPURL()).WaitForReceipt(testkit.Context(t), block.Transactions()[0].Hash(), finality)
	if err != nil || got.BlockHash != block.Hash() {
		t.Fatalf("got %+v and error %v, want block %s", got, err, block.Hash())
	}
}

func TestWaitForReceiptHasNoRace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, method := range []string{"", "eth_getTransactionByHash", "eth_getBlockByNumber", "eth_getTransactionReceipt"} {
		for _, after := range []bool{false, true} {
			// The block is mined just before, or just after, the server answers that request, or the first of all.
			block := r.On(r.Head(), testkit.Pay(0, me, 1))
			var once sync.Once
			waitThrough(t, "http://"+r.Addr, block, client.Latest, func(x *nodes.Exchange) {
				if method == "" || len(x.Find(method)) > 0 {
					once.Do(func() {
						if after {
							x.Forward()
						}
						r.Move(block)
						testkit.AwaitHead(t, r.Addr, block)
					})
				}
			})
			once.Do(func() {}) // the wait may end before the fault does
		}
	}
}

func TestWaitForReceiptDistrustsALaggingNode(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	block := r.Extend(testkit.Pay(0, me, 1))
	var blocksAsked atomic.Int32
	waitThrough(t, "http://"+r.Addr, block, client.Latest, func(x *nodes.Exchange) {
		if blocksAsked.Add(int32(len(x.Find("eth_getBlockByNumber")))) <= 2 {
			for _, call := range append(x.Find("eth_getBlockByNumber"), x.Find("eth_getTransactionReceipt")...) {
				call.Answer("null")
			}
		}
	})
}

// The transaction's first block is abandoned before it is deep enough.
func TestWaitForReceiptHonoursFinality(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Grow(3)
	fork, pay := r.Head(), testkit.Pay(0, me, 1)
	r.Extend(pay)
	again := r.On(r.On(fork), pay)
	head := r.Branch(again, 2)[1]
	waitThrough(t, "http://"+r.Addr, again, client.Depth(2), func(x *nodes.Exchange) {
		if len(x.Find("eth_getTransactionCount")) > 0 && r.Head().Hash() != head.Hash() {
			r.Move(head)
		}
	})
}

func TestWaitForReceiptOverWebSocket(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	block := r.Extend(testkit.Pay(0, me, 1))
	c := newClient("ws://" + r.Addr)
	if got, err := c.WaitForReceipt(testkit.Context(t), block.Transactions()[0].Hash(), client.Latest); err != nil || got.BlockHash != block.Hash() {
		t.Errorf("got %+v, error %v", got, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := c.WaitForReceipt(ctx, common.Hash{1}, client.Latest); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("waiting for a transaction that doesn't exist ended with %v", err)
	}
}

func TestWaitForTransactionNeedsAHashAndASender(t *testing.T) {
	for _, tx := range []client.Transaction{{Hash: common.Hash{1}}, {From: me}} {
		_, err := client.New().WaitForTransaction(t.Context(), tx, client.Latest)
		testkit.Contains(t, fmt.Sprint(err), "needs Hash and From")
	}
}
