package source_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// devNode is anvil or Hardhat. Both know Hardhat's cheat codes.
type devNode struct {
	*nodes.Process
	t       *testing.T
	sources *sources
}

func newDevNode(t *testing.T, process *nodes.Process) devNode {
	process.Call(t, nil, "evm_setAutomine", false)
	for address, code := range map[common.Address]hexutil.Bytes{testkit.Factory: contracts.Factory.Runtime, testkit.Slots: contracts.Slots.Runtime} {
		process.Call(t, nil, "hardhat_setCode", address, code)
	}
	return devNode{process, t, newSources(t, process.HTTPURL(), nil)}
}

func (n devNode) send(from common.Address, txs ...testkit.Tx) {
	for _, tx := range txs {
		n.Call(n.t, nil, "eth_sendTransaction", object{
			"from": from, "to": tx.To, "data": hexutil.Bytes(tx.Data), "value": hexutil.Uint64(tx.Value), "gas": "0x200000",
		})
	}
}

// mine makes a block and replays it. Each key that changes must start and end
// as the node reads it, and where the node has a tracer, that must agree too.
func (n devNode) mine() *chain.Derived {
	t := n.t
	t.Helper()
	var number hexutil.Uint64
	n.Call(t, nil, "evm_mine")
	n.Call(t, &number, "eth_blockNumber")
	request := n.sources.requestAt(t, uint64(number))
	changes, err := n.sources.replay.Derive(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	read := func(c chain.Change, number hexutil.Uint64) (value string) {
		params := []any{c.Address, number}
		if c.Field == chain.Storage {
			params = []any{c.Address, c.Slot, number}
		}
		n.Call(t, &value, []string{"", "eth_getTransactionCount", "eth_getBalance", "eth_getCode", "eth_getStorageAt"}[c.Field], params...)
		return trimmed(value)
	}
	for i, c := range changes.Changes {
		sameKey := func(o chain.Change) bool { return o.Address == c.Address && o.Field == c.Field && o.Slot == c.Slot }
		if !slices.ContainsFunc(changes.Changes[:i], sameKey) && read(c, number-1) != trimmed(common.Bytes2Hex(c.Previous)) ||
			!slices.ContainsFunc(changes.Changes[i+1:], sameKey) && read(c, number) != trimmed(common.Bytes2Hex(c.Value)) {
			t.Errorf("%.300s, but the node goes from %.70s to %.70s", describe(c), read(c, number-1), read(c, number))
		}
	}
	if n.sources.report.Diffs {
		want := traceable(changes)
		for i := range want {
			want[i].Preimages, want[i].Offset = nil, 0 // anvil has no tracer for them
		}
		traced := testkit.Must(n.sources.trace.Derive(t.Context(), request))
		sameChanges(t, fmt.Sprint("trace of block ", uint64(number)), traced.Changes, want)
		sameTransfers(t, traced, changes)
	}
	return changes
}

func (n devNode) expect(changes *chain.Derived, address common.Address, want ...string) {
	n.t.Helper()
	if got := summary(changes, address); !slices.Equal(got, want) {
		n.t.Errorf("%s:\ngot  %q\nwant %q", address, got, want)
	}
}

func TestDevelopmentNodes(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for name, test := range map[string]struct {
		start  func(testing.TB, ...string) *nodes.Process
		args   []string
		cancun bool
		// The system contracts that the node calls, and whether it pays its miner.
		calls    []common.Address
		rewarded bool
	}{
		"anvil":                    {start: nodes.Anvil, cancun: true, calls: []common.Address{params.HistoryStorageAddress}},
		"anvil as chain 1":         {start: nodes.Anvil, args: []string{"--chain-id", "1", "--hardfork", "cancun"}, cancun: true},
		"anvil before Cancun":      {start: nodes.Anvil, args: []string{"--hardfork", "shanghai"}},
		"Hardhat":                  {start: nodes.Hardhat, cancun: true},
		"Hardhat before Cancun":    {start: nodes.Hardhat, args: []string{`hardfork: "shanghai"`}},
		"Hardhat before the merge": {start: nodes.Hardhat, args: []string{`hardfork: "berlin"`}, rewarded: true},
	} {
		t.Run(name, func(t *testing.T) {
			n, rich := newDevNode(t, test.start(t, test.args...)), testkit.Addr(0)

			var called []common.Address
			rewarded := false
			for _, c := range n.mine().Changes {
				if rewarded = c.Phase == chain.Rewards; !rewarded {
					called = append(called, c.Address)
				}
			}
			if !slices.Equal(called, test.calls) || rewarded != test.rewarded {
				t.Errorf("an empty block changed %v and has a reward: %v; want %v and %v", called, rewarded, test.calls, test.rewarded)
			}

			// Impersonated senders have forged signatures, and one here is a contract.
			for _, sender := range []common.Address{stranger, testkit.Factory} {
				n.Call(t, nil, "hardhat_impersonateAccount", sender)
				n.Call(t, nil, "hardhat_setBalance", sender, "0x1000000000000000000")
				n.send(sender, slots("set", 1, int(sender[0])))
				n.expect(n.mine(), sender, "tx0 nonce 0>1")
			}

			// State that a cheat code changes under a block is the next block's previous value.
			n.Call(t, nil, "hardhat_setStorageAt", testkit.Slots, "0x1", common.Hash{31: 9})
			n.send(rich, slots("set", 1, 0))
			n.expect(n.mine(), testkit.Slots, "tx0 slot 1 9>0")

			n.send(rich, testkit.Pay(0, mortal, 2), factory("createAndDestroy", heir), testkit.Pay(0, mortal, 3), factory("createAndSpare", heir))
			n.expect(n.mine(), mortal, "tx0 balance 0>2", "tx1 balance 2>0", "tx2 balance 0>3", "tx3 nonce 0>1", "tx3 code set", "tx3 slot 0 0>1")

			n.send(rich, spare, destroy)
			if test.cancun {
				n.expect(n.mine(), mortal, "tx1 balance 3>0")
			} else {
				n.expect(n.mine(), mortal, "tx1 nonce 1>0", "tx1 balance 3>0", "tx1 destroyed")
			}
		})
	}
}

// anvil's blob blocks have a transactionsRoot that no other node would compute.
func TestAnvilBlobs(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	n := newDevNode(t, nodes.Anvil(t, "--hardfork", "prague"))
	tx := testkit.AnvilBlobTx(stranger)
	n.Call(t, nil, "eth_sendRawTransaction", hexutil.Bytes(testkit.Must(tx.MarshalBinary())))
	n.expect(n.mine(), stranger, "tx0 balance 0>1")
}

// A cheat code writes to the state of the newest block, which may not have been replayed yet.
func TestCheatCodesAreNoPartOfABlock(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *nodes.Process{
		"anvil":            func(t testing.TB) *nodes.Process { return nodes.Anvil(t) },
		"anvil --optimism": func(t testing.TB) *nodes.Process { return nodes.Anvil(t, "--optimism") },
		"Hardhat":          func(t testing.TB) *nodes.Process { return nodes.Hardhat(t) },
		"a fork": func(t testing.TB) *nodes.Process {
			forked := nodes.Anvil(t)
			forked.Call(t, nil, "anvil_setBalance", l1FeeVault, "0x5")
			forked.Call(t, nil, "anvil_mine", 2)
			return nodes.Anvil(t, "--fork-url", forked.HTTPURL(), "--no-storage-caching")
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newDevNode(t, start(t))
			n.send(testkit.Addr(0), testkit.Pay(0, stranger, 1), slots("set", 1, 7))
			want := n.mine()
			if slices.ContainsFunc(want.Changes, isSystemBalance) {
				t.Errorf("a system step changes a balance:\n%s", describeAll(want.Changes))
			}
			var head struct {
				Number     hexutil.Uint64
				Miner      common.Address
				Difficulty string
			}
			n.Call(t, &head, "eth_getBlockByNumber", "latest", false)
			n.Call(t, nil, "hardhat_setBalance", testkit.Addr(0), "0x77")
			n.Call(t, nil, "hardhat_setBalance", stranger, "0x77")
			if head.Difficulty == "0x0" { // otherwise its balance is all that tells whether there was a reward
				n.Call(t, nil, "hardhat_setBalance", head.Miner, "0x77")
			}
			n.Call(t, nil, "hardhat_setNonce", testkit.Addr(0), "0x77")
			n.Call(t, nil, "hardhat_setStorageAt", testkit.Slots, "0x1", common.Hash{31: 9})

			request := n.sources.requestAt(t, uint64(head.Number))
			sameChanges(t, "replay", testkit.Must(n.sources.replay.Derive(t.Context(), request)).Changes, want.Changes)
			if n.sources.report.Diffs {
				sameChanges(t, "trace", testkit.Must(n.sources.trace.Derive(t.Context(), request)).Changes, traceable(want))
			}
		})
	}
}
