package devnet_test

import (
	"math/big"
	"os"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

// A copy of a running node's folder is what kill -9 would leave of it.
func TestAHeadIsOnDiskBeforeItIsAnnounced(t *testing.T) {
	t.Parallel()
	for name, move := range map[string]func(*devnet.Node) (*types.Block, error){
		"a new block": (*devnet.Node).Mine,
		"a re-org":    func(node *devnet.Node) (*types.Block, error) { return node.Reorg(2) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, killed := t.TempDir(), t.TempDir()
			node, c := start(t, devnet.Config{DataDir: dir, BlockTime: time.Hour})
			var payments []common.Hash
			for range 3 {
				payments = append(payments, call[common.Hash](t, c, "eth_sendTransaction", map[string]any{"from": testkit.Addr(0), "to": stranger, "value": "0x5"}))
				testkit.Must(node.Mine())
			}

			// The move can't return until both subscribers have heard of it.
			first, second := make(chan core.ChainEvent), make(chan core.ChainEvent)
			defer node.Chain().SubscribeChainEvent(first).Unsubscribe()
			defer node.Chain().SubscribeChainEvent(second).Unsubscribe()
			moved := make(chan *types.Block, 1)
			go func() { moved <- testkit.Must(move(node)) }()
			announced := (<-first).Header
			testkit.OK(t, os.CopyFS(killed, os.DirFS(dir)))
			<-second
			<-moved

			node, c = start(t, devnet.Config{DataDir: killed})
			if head := node.Head(); head.Hash() != announced.Hash() {
				t.Fatalf("the head is block %d %s, and %d %s was announced", head.Number(), head.Hash(), announced.Number, announced.Hash())
			}
			for i, hash := range payments {
				number := testkit.Must(c.TransactionReceipt(t.Context(), hash)).BlockNumber
				if funds := testkit.Must(c.BalanceAt(t.Context(), stranger, number)); funds.Cmp(big.NewInt(int64(5*(i+1)))) != 0 {
					t.Errorf("after payment %d the recipient has %s wei", i, funds)
				}
			}
			testkit.Equal(t, "the next payment's block", []uint64{pay(t, c).BlockNumber.Uint64()}, 5)
		})
	}
}
