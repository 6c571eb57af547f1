package follow

import (
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// transfer waits for the receipt. On anvil the pending nonce can equal the latest before the transaction is mined.
func transfer(t *testing.T, node *nodes.Process, wei uint64) {
	var hash string
	node.Call(t, &hash, "eth_sendTransaction",
		map[string]any{"from": devnet.Accounts[0].Address, "value": hexutil.Uint64(wei), "data": hexutil.Bytes(twoLogs), "gas": "0x30000"})
	testkit.Eventually(t, "it is mined", func() bool {
		var receipt map[string]any
		node.Call(t, &receipt, "eth_getTransactionReceipt", hash)
		return receipt != nil
	})
}

func TestBlocksThatVanish(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	revert := func(t *testing.T, node *nodes.Process, id string) { node.Call(t, nil, "evm_revert", id) }
	for name, c := range map[string]struct {
		start func(testing.TB, ...string) *nodes.Process
		undo  func(*testing.T, *nodes.Process, string)
	}{
		"anvil_rollback":        {nodes.Anvil, func(t *testing.T, node *nodes.Process, _ string) { node.Call(t, nil, "anvil_rollback", 2) }},
		"evm_revert on anvil":   {nodes.Anvil, revert},
		"evm_revert on Hardhat": {nodes.Hardhat, revert},
	} {
		t.Run(name, func(t *testing.T) {
			node := c.start(t)
			r := follow(t, node.WSURL())
			transfer(t, node, 1)
			var snapshot string
			node.Call(t, &snapshot, "evm_snapshot")
			transfer(t, node, 2)
			transfer(t, node, 3)
			r.agree(node.RPC())
			abandoned := r.journal.View().Head.Ref
			r.take()

			c.undo(t, node, snapshot)
			transfer(t, node, 4)
			r.agree(node.RPC())
			if w := r.take(); len(w.heads) != 1 || w.heads[0].Number != 2 || w.resets != 0 {
				t.Errorf("wrote %v, want one move to block 2", w)
			}
			if kept := testkit.Must(r.journal.Block(abandoned)); len(kept.Receipts) != 1 {
				t.Error("the abandoned block lost its receipt")
			}
		})
	}
}

func TestDevelopmentNodeRestarted(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	// The second genesis is earlier, so timestamps can't be what gives it away.
	first := nodes.Anvil(t, "--timestamp", "1700000000")
	first.Call(t, nil, "anvil_mine", 120)
	r := follow(t, first.WSURL())
	r.agree(first.RPC())
	first.Kill()

	second := nodes.Anvil(t, "--timestamp", "1600000000", "--port", first.Port())
	transfer(t, second, 1)
	r.agree(second.RPC())
	if w := r.take(); w.resets != 1 || r.journal.View().Oldest.Number != 0 {
		t.Errorf("%d resets, and the journal starts at %d", w.resets, r.journal.View().Oldest.Number)
	}
}

func TestHardhatMine(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	node := nodes.Hardhat(t)
	live := follow(t, node.WSURL())
	transfer(t, node, 1)
	live.agree(node.RPC())
	var snapshot string
	node.Call(t, &snapshot, "evm_snapshot")
	node.Call(t, nil, "hardhat_mine", "0x14")
	transfer(t, node, 2)
	live.agree(node.RPC())
	if w := live.take(); len(w.blocks) != 23 || w.resets != 0 || strings.Contains(live.log.String(), "re-org") {
		t.Errorf("stored %d blocks with %d resets, want 23 and none", len(w.blocks), w.resets)
	}

	// Start among such blocks, and walk back through them.
	late := newRig(t, node.HTTPURL())
	late.cfg.StartBlock = new(uint64(10))
	late.start()
	late.agree(node.RPC())
	if base := late.journal.View().Base(); base != testkit.Must(live.journal.Canonical(9)).Ref {
		t.Errorf("the oldest block's parent is %v", base)
	}
	live.stop()
	node.Call(t, nil, "evm_revert", snapshot)
	transfer(t, node, 3)
	node.Call(t, nil, "hardhat_mine", "0x10")
	live.start()
	live.agree(node.RPC())
}

func TestImpersonatedSenders(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	const whale = "0x00000000000000000000000000000000000a11ce"
	for prefix, start := range map[string]func(testing.TB, ...string) *nodes.Process{"anvil": nodes.Anvil, "hardhat": nodes.Hardhat} {
		node := start(t)
		r := follow(t, node.WSURL())
		node.Call(t, nil, prefix+"_setBalance", whale, "0xffffffffffffffff")
		node.Call(t, nil, prefix+"_impersonateAccount", whale)
		node.Call(t, nil, "eth_sendTransaction", map[string]any{"from": whale, "to": devnet.Coinbase, "value": "0x1"})
		testkit.Eventually(t, "it is mined", func() bool { return r.journal.View().Head.Number == 1 })
		r.agree(node.RPC())
		b := testkit.Must(r.journal.Block(r.journal.View().Head.Ref))
		if got := strings.ToLower(b.Receipts[0].From.Hex()); got != whale {
			t.Errorf("%s: the sender is %s", prefix, got)
		}
	}
}
