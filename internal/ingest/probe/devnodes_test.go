package probe

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

func expectDiffs(t *testing.T, url string, want bool) {
	t.Helper()
	report := testkit.Must(Run(t.Context(), ingesttest.Dial(t, upstream.Config{}, url), nil))
	if _, err := report.Choose("trace"); (err == nil) != want || report.PreimageTracer != "" {
		t.Errorf("choosing trace: %v; the preimage tracer is %q", err, report.PreimageTracer)
	}
}

// It repeats a forked block's first trace, whatever the options.
func TestAFreshForkHasDiffs(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	provider := nodes.Anvil(t)
	provider.Call(t, nil, "eth_sendTransactionSync", map[string]any{"from": testkit.Addr(0), "to": testkit.Addr(1)})
	expectDiffs(t, nodes.Anvil(t, "--fork-url", provider.HTTPURL()).HTTPURL(), true)
}

func TestACallThatFailsIsNotBlamedOnTheTracer(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	op := nodes.Anvil(t, "--optimism")
	for _, slot := range []hexutil.Uint{1, 3, 5, 6, 7} { // L1Block's fees and their scalars
		op.Call(t, nil, "anvil_setStorageAt", "0x4200000000000000000000000000000000000015", slot, common.HexToHash("0xf4240000f4240000000003b9aca00"))
	}
	proxy := nodes.NewProxy(t, op.HTTPURL())
	expectDiffs(t, proxy.HTTPURL(), true)
	proxy.SetFault(withoutTracers("diffMode")) // with no block to trace, only a call that is paid for can show that
	expectDiffs(t, proxy.HTTPURL(), false)
	proxy.SetFault(nodes.Without("debug_traceCall"))
	expectDiffs(t, proxy.HTTPURL(), true)
}
