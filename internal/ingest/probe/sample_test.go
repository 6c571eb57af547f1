package probe

import (
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/ingest/trace"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/load"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

func TestTheSampleUsesLeastGasAndItsTraceIsReadOnlyInPart(t *testing.T) {
	t.Parallel()
	c := testkit.NewChain(t, devnet.Config{})
	cheap := c.Add(testkit.Pay(0, testkit.Addr(1), 1), testkit.Pay(1, testkit.Addr(2), 1))
	c.Move(testkit.Must(load.Build(c.Node, load.NestedInputs(10, nil))))
	proxy := nodes.NewProxy(t, c.HTTPURL())
	proxy.SetFault(nodes.Edit("debug_traceBlockByHash", func(call *nodes.Call) {
		if strings.Contains(string(call.Params), trace.KeccakTracer) {
			call.Answer(`"` + strings.Repeat("x", maxSampleTrace) + `"`) // read to its end, it would be no trace
		}
	}))
	report := testkit.Must(Run(t.Context(), ingesttest.Dial(t, upstream.Config{}, proxy.HTTPURL()), nil))
	if report.Sample.Hash != cheap.Hash() || report.PreimageTracer != trace.KeccakTracer {
		t.Errorf("sampled block %d, and found the tracer %q", report.Sample.Number, report.PreimageTracer)
	}
}
