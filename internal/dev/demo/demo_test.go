package demo

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

// tally counts what the node's own blocks show of the demo.
func tally(node *devnet.Node) map[string]int {
	seen := map[string]int{}
	chain := node.Chain()
	for block := node.Head(); block.NumberU64() > 0; block = chain.GetBlockByHash(block.ParentHash()) {
		seen["withdrawals"] += len(block.Withdrawals())
		for i, receipt := range chain.GetReceiptsByHash(block.Hash()) {
			if receipt.Status == types.ReceiptStatusFailed {
				seen["failures"]++
			} else {
				seen[Names()[*block.Transactions()[i].To()]]++
			}
		}
	}
	return seen
}

func TestPlaysEveryActAndPlaysAgainOnTheSameChain(t *testing.T) {
	testkit.SkipIfShort(t)
	for _, blockTime := range []time.Duration{0, 10 * time.Millisecond} {
		node, err := devnet.Start(devnet.Config{BlockTime: blockTime})
		if err != nil {
			t.Fatal(err)
		}
		defer node.Close()
		for range 2 {
			before := tally(node)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			done := make(chan error, 1)
			go func() { done <- run(ctx, node.HTTPURL(), 0) }()
			for tally(node)["bob"] == before["bob"] && ctx.Err() == nil && len(done) == 0 { // the last act
				time.Sleep(time.Millisecond)
			}
			cancel()
			if err := <-done; err != nil {
				t.Fatal(err)
			}
			after := tally(node)
			for what, least := range map[string]int{
				"alice": 1, "bob": 1, "token": 4, "forwarder": 2, "scoreboard": 1, "sweeper": 1, "nft": 1, "counterfeit": 1, "withdrawals": 1, "failures": 1,
			} {
				if got := after[what] - before[what]; got < least {
					t.Errorf("block time %s: a round had %d of %s, want %d", blockTime, got, what, least)
				}
			}
		}
		state := testkit.Must(node.Chain().State())
		for _, contract := range []common.Address{token, forwarder, scoreboard, sweeper, nft, counterfeit} {
			if state.GetCodeSize(contract) == 0 {
				t.Errorf("%s isn't where Names says", Names()[contract])
			}
		}
	}
}

func TestSaysWhenTheNodeIsGone(t *testing.T) {
	node, err := devnet.Start(devnet.Config{})
	if err != nil {
		t.Fatal(err)
	}
	url := node.HTTPURL()
	node.Close()
	if err := Run(t.Context(), url); err == nil || !strings.Contains(err.Error(), "deploying the contracts") {
		t.Errorf("got %v", err)
	}
}

func TestReorgReachesBackToATransaction(t *testing.T) {
	geth := testkit.NewChain(t, devnet.Config{})
	kept, abandoned := geth.Add(), geth.Add(testkit.Pay(0, Wallet, 1))
	geth.Grow(3)
	client := ethclient.NewClient(geth.Attach())
	defer client.Close()
	if err := reorg(t.Context(), chain{client}); err != nil {
		t.Fatal(err)
	}
	if now := geth.Chain().GetBlockByNumber(2); now.Hash() == abandoned.Hash() || now.ParentHash() != kept.Hash() {
		t.Error("the new branch doesn't start at the transaction's block")
	}
}
