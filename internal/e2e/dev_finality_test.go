package e2e

import (
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
)

func TestDevFinalizesOnlyTheDepositThatStays(t *testing.T) {
	t.Parallel()
	dev := startDev(t, "--finality-depth", "2")
	latest := testkit.WebSocket.Open(t, dev.Addr, allReceipts)
	final := testkit.WebSocket.Open(t, dev.Addr, allReceipts.With("finality", "finalized"))
	testkit.Result[any](t, dev.Addr, "eth_sendTransaction", map[string]any{"from": alice, "to": bob})
	latest.Take(t, 1)
	testkit.Result[any](t, dev.Addr, "dev_reorg", 1, map[string]any{"drop": true})
	kept := devPay(t, dev)
	items := latest.Take(t, 2)
	testkit.Result[any](t, dev.Addr, "dev_mine", 2)
	testkit.Equal(t, "the removal, the next receipt and the first final one",
		[]any{items[0].Removed, items[1].Fields()["transactionHash"], final.Take(t, 1)[0].Fields()["transactionHash"]}, any(true), any(kept), any(kept))
}
