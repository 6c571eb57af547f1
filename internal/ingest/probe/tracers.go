package probe

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/ingest/trace"
	"github.com/ethpush/ethpush/internal/upstream"
)

// probeCall creates a contract whose constructor hashes probeInput and reverts.
var probeCall = map[string]any{
	"gas": hexutil.Uint64(1_000_000),
	"data": "0x6f" + "602a6000526020600020506000" + "6000fd" + "600052" + // the constructor, into memory
		"601060106000f0" + "00", // CREATE, STOP
}

var probeInput = common.Hash{31: 0x2a}

// funded gives the call's sender enough for a fee that no gas price turns off, such as an OP chain's for L1.
var funded = map[common.Address]any{{}: map[string]string{"balance": "0x" + strings.Repeat("ff", 24)}}

// probeTracers tries each tracer that the one before leaves worth trying.
func (r *Report) probeTracers(ctx context.Context, head sampleBlock) (err error) {
	if r.Sample, err = r.sample(ctx, head); err != nil {
		return err
	}
	prestates := newTrial(r.Sample, query.Tracer(query.PrestateTracer, "disableCode"), query.ParsePrestate, nil)
	if r.Tracer, err = r.try(ctx, prestates); !r.Tracer {
		r.WhyNoTracer = prestates.failure
		return err
	}
	diffs := newTrial(r.Sample, query.Tracer(query.PrestateTracer, "diffMode"), query.ParseDiff, nil)
	if r.Diffs, err = r.try(ctx, diffs); err != nil {
		return err
	}
	r.WhyNoTracer = diffs.failure
	if r.CallTracer, err = r.try(ctx, newTrial(r.Sample, query.Tracer(trace.CallTracer), trace.ParseCalls, nil)); err != nil {
		return err
	}
	for _, name := range []string{trace.KeccakTracer, trace.ERC7562Tracer} {
		t := newTrial(r.Sample, query.Tracer(name), trace.PreimageParsers[name], func(known *source.KnownHashes) bool {
			inputs, _ := known.Preimages(crypto.Keccak256Hash(probeInput[:]))
			return len(inputs) > 0
		})
		if works, err := r.try(ctx, t); err != nil {
			return err
		} else if works && !t.assumed {
			r.PreimageTracer = name
			break
		}
	}
	return nil
}

// trial tries a tracer on a block, which is how it will be used, and on a call: a
// node runs no tracer for an empty block, and only a call of our own can show
// that the hashes of a reverted inner frame are listed.
type trial struct {
	how     query.TraceOptions
	onBlock *query.Call
	// takeCall checks the call's result.
	takeCall func(json.RawMessage) error

	failure error
	// assumed says that nothing could be traced, though the node has the method.
	assumed bool
}

var errIncomplete = errors.New("the tracer's answer is incomplete")

// newTrial takes a nil complete for a tracer whose every well-formed result will do.
func newTrial[T any](sample *chain.Block, how query.TraceOptions, parse func(*jx.Decoder) (T, error), complete func(T) bool) *trial {
	// With no block to name, the node's refusal still shows whether it has the method.
	onBlock := query.Into(new(json.RawMessage), "debug_traceBlockByHash")
	if sample != nil {
		onBlock = query.Traces(new([]T), sample, how, parse)
	}
	return &trial{how: how, onBlock: onBlock, takeCall: func(raw json.RawMessage) error {
		result, err := parse(jx.DecodeBytes(raw))
		if err == nil && complete != nil && !complete(result) {
			return errIncomplete
		}
		return err
	}}
}

// maxSampleTrace is enough of an answer to show that the node has a tracer. The whole may be 300 MB.
const maxSampleTrace = 16 << 20

// try reports whether the tracer works, and leaves in t why not. An error is the upstream's trouble.
func (r *Report) try(ctx context.Context, t *trial) (works bool, _ error) {
	limited, cancel := upstream.WithAllowance(ctx, maxSampleTrace)
	defer cancel()
	if err := r.test(limited, t.onBlock); errors.Is(context.Cause(limited), upstream.ErrOverAllowance) {
		t.onBlock.Err = nil
	} else if err != nil {
		return false, err
	}
	noMethod := upstream.Unsupported(t.onBlock.Err) || errors.Is(t.onBlock.Err, source.ErrUnreachable)
	if t.onBlock.Err != nil && (r.Sample != nil || noMethod) {
		t.failure = t.onBlock.Err
		return false, nil
	}
	onCall, err := r.traceCall(ctx, t.how, t.takeCall)
	if err != nil || onCall == nil || r.TracedTransactions() && !errors.Is(onCall, errIncomplete) {
		return err == nil, err
	}
	// If the call fails with no tracer too, its failure says nothing of this one.
	control, err := r.traceCall(ctx, query.TraceOptions{Timeout: t.how.Timeout}, func(json.RawMessage) error { return nil })
	if t.assumed = control != nil && !errors.Is(onCall, errIncomplete); !t.assumed {
		t.failure = onCall
	}
	return t.assumed && err == nil, err
}

// traceCall traces probeCall and, if that fails, again with its sender funded.
func (r *Report) traceCall(ctx context.Context, how query.TraceOptions, take func(json.RawMessage) error) (failure, trouble error) {
	for _, overrides := range []any{nil, funded} {
		how.StateOverrides = overrides
		call := &query.Call{Method: "debug_traceCall", Params: []any{probeCall, "latest", how}, Take: take}
		if err := r.test(ctx, call); err != nil || call.Err == nil || errors.Is(call.Err, errIncomplete) {
			return call.Err, err
		}
		failure = call.Err
	}
	return failure, nil
}

// TracedTransactions reports whether the tracers were tried on a block that has transactions.
func (r *Report) TracedTransactions() bool { return r.Sample != nil && len(r.Sample.Receipts) > 0 }
