package load_test

import (
	"bytes"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/load"
)

func mine(t *testing.T, calls []load.Call) (*devnet.Node, *types.Block) {
	t.Helper()
	node := testkit.Must(devnet.Start(devnet.Config{Manual: true}))
	t.Cleanup(func() { testkit.OK(t, node.Close()) })
	block := testkit.Must(load.Build(node, calls))
	testkit.OK(t, node.SetHead(block))
	return node, block
}

func TestEmptyLogsFillAMainnetBlock(t *testing.T) {
	t.Parallel()
	testkit.SkipIfShort(t)
	node, block := mine(t, load.EmptyLogs(146_000))
	var logs []int
	for _, receipt := range node.Chain().GetReceiptsByHash(block.Hash()) {
		logs = append(logs, len(receipt.Logs))
	}
	testkit.Equal(t, "the transactions' logs", logs, 41_000, 41_000, 41_000, 23_000)
}

func TestEachSlotHasSixteenInputsOfItsOwnThatNameEveryone(t *testing.T) {
	t.Parallel()
	const slots = 651 // one more than a transaction takes
	named := make([]common.Address, load.MaxNamed)
	for i := range named {
		named[i] = crypto.CreateAddress(common.Address{}, uint64(i))
	}
	node, block := mine(t, load.NestedInputs(slots, named))
	client := node.Attach()
	defer client.Close()
	var traces []struct{ Result map[common.Hash]hexutil.Bytes }
	testkit.OK(t, client.Call(&traces, "debug_traceBlockByHash", block.Hash(), map[string]string{"tracer": "keccak256PreimageTracer"}))

	state, written, seen := testkit.Must(node.Chain().State()), 0, map[common.Hash]bool{}
	for i, receipt := range node.Chain().GetReceiptsByHash(block.Hash()) {
		inputs := traces[i].Result
		for slot := range inputs {
			if state.GetState(receipt.ContractAddress, slot) == (common.Hash{}) {
				continue
			}
			written++
			var all []byte
			for hash := slot; inputs[hash] != nil && !seen[hash]; hash = common.Hash(inputs[hash]) {
				seen[hash], all = true, append(all, inputs[hash]...)
			}
			if len(all) != 16*256 {
				t.Fatalf("slot %s has %d bytes of inputs of its own", slot, len(all))
			}
			for _, address := range named {
				if !bytes.Contains(all, address[:]) {
					t.Fatalf("the inputs of slot %s lack %s", slot, address)
				}
			}
		}
	}
	if written != slots {
		t.Errorf("%d slots were written; want %d", written, slots)
	}
}
