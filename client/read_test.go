package client_test

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestReadsAreTyped(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r, ctx := newRig(t), testkit.Context(t)
		block := r.Extend(testkit.Invoke(1, testkit.Token, contracts.Token.Call("mint", testkit.Addr(2), 1)), testkit.Invoke(1, testkit.Token, contracts.Token.Call("mint", me, 2)))
		r.Extend(testkit.Pay(0, me, 1))
		c := newClient(scheme + r.Addr)
		opts := client.ReadOptions{FromBlock: new(block.NumberU64()), Finality: client.Depth(1), IncludeTimestamp: true}

		var times []uint64
		for page, err := range c.ReadReceipts(ctx, myFilter, opts) {
			testkit.OK(t, err)
			testkit.Equal(t, "the page's size and block", []uint64{uint64(len(page.Items)), page.BlockNumber}, 2, block.NumberU64())
			times = append(times, page.Items[0].BlockTime)
		}
		for page, err := range c.ReadLogs(ctx, client.LogFilter{Topics: [][]common.Hash{nil, nil, {common.BytesToHash(me[:])}}}, opts) {
			testkit.OK(t, err)
			if log := page.Items[0]; len(page.Items) != 1 || log.TxHash != block.Transactions()[1].Hash() || log.Cursor == "" {
				t.Errorf("got %d logs, from %s on", len(page.Items), log.Raw)
			}
			times = append(times, page.Items[0].BlockTimestamp)
		}
		opts.Limit = 1
		for page, err := range c.ReadAccountUpdates(ctx, client.Activity(me), opts) {
			testkit.OK(t, err)
			times = append(times, page.Items[0].BlockTime)
			break
		}
		testkit.Equal(t, "the times", times, block.Time(), block.Time(), block.Time())
	})
}

func TestAReorgBetweenPagesBringsRemovals(t *testing.T) {
	eachScheme(t, func(t *testing.T, scheme string) {
		r := newRig(t)
		fork := r.Head()
		old := r.Extend(testkit.Pay(0, me, 1), testkit.Pay(0, me, 2))
		replacement := r.On(fork, testkit.Pay(2, me, 3))
		var got []*api.Receipt
		opts := client.ReadOptions{FromBlock: new(old.NumberU64()), Limit: 1}
		for page, err := range newClient(scheme+r.Addr).ReadReceipts(testkit.Context(t), myFilter, opts) {
			testkit.OK(t, err)
			if got = append(got, page.Items...); len(got) == 1 {
				r.Follow(replacement)
			}
		}
		if len(got) != 3 || got[0].Removed || !got[1].Removed || got[1].TxHash != got[0].TxHash || got[2].BlockHash != replacement.Hash() {
			t.Errorf("got %v", got)
		}
	})
}
