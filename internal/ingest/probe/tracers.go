package probe

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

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

type sampleBlock struct {
	Hash         common.Hash
	Number       upstream.Quantity
	Transactions []common.Hash
}

// sampleDepth is how far below the head a block with transactions is looked for.
const sampleDepth = 8

// sample returns the recent block that is cheapest to trace, if possible one with transactions.
func sample(ctx context.Context, n query.Node, head sampleBlock) (*chain.Block, error) {
	blocks := make([]sampleBlock, min(head.Number.Uint64(), sampleDepth))
	calls := make([]*query.Call, len(blocks))
	for i := range blocks {
		calls[i] = query.Optional(query.Into(&blocks[i], "eth_getBlockByNumber", hexutil.Uint64(head.Number.Uint64()-uint64(i)), false))
	}
	if err := n.Ask(ctx, calls...); err != nil {
		return nil, err
	}
	best := head
	for _, block := range blocks {
		if count := len(block.Transactions); count > 0 && (len(best.Transactions) == 0 || count < len(best.Transactions)) {
			best = block
		}
	}
	block := &chain.Block{Header: chain.Header{Ref: chain.Ref{Number: best.Number.Uint64(), Hash: best.Hash}}}
	for _, hash := range best.Transactions {
		block.Receipts = append(block.Receipts, chain.Receipt{TxHash: hash})
	}
	return block, nil
}

// probeCode creates a contract whose constructor hashes probeInput and reverts.
var probeCode = hexutil.MustDecode("0x" +
	"6f" + "602a6000526020600020506000" + "6000fd" + "600052" + // the constructor, into memory
	"601060106000f0" + "00") // CREATE, STOP

var probeInput = common.Hash{31: 0x2a}

// probeTracers tries each tracer on a block, which is how it will be used, and on
// a call: a node runs no tracer for an empty block, and only a call of our own
// can show that the hashes of a reverted inner frame are listed.
func (r *Report) probeTracers(ctx context.Context, head sampleBlock) error {
	block, err := sample(ctx, r.node, head)
	if err != nil {
		return err
	}
	trials := []*trial{
		newTrial(block, query.Tracer(query.PrestateTracer, "disableCode"), query.ParsePrestate, func(query.Prestate) bool { return true }),
		newTrial(block, query.Tracer(query.PrestateTracer, "diffMode"), query.ParseDiff, func(query.Diff) bool { return true }),
	}
	names := []string{trace.KeccakTracer, trace.ERC7562Tracer}
	for _, name := range names {
		trials = append(trials, newTrial(block, query.Tracer(name), trace.PreimageParsers[name], func(known *source.KnownHashes) bool {
			inputs, _ := known.Preimages(crypto.Keccak256Hash(probeInput[:]))
			return len(inputs) > 0
		}))
	}
	failures := make([]error, len(trials))
	for i, t := range trials {
		if i > 0 && (failures[0] != nil || i == len(trials)-1 && failures[i-1] == nil) {
			failures[i] = errors.ErrUnsupported // not worth a trace
			continue
		}
		if err := r.test(ctx, t.onBlock, t.onCall); err != nil {
			return err
		}
		failures[i] = t.failure(block)
	}
	r.Tracer, r.Diffs, r.whyNoTracer = failures[0] == nil, failures[1] == nil, failures[0]
	if r.Tracer {
		r.whyNoTracer = failures[1]
	}
	if found := slices.Index(failures[2:], nil); found >= 0 {
		r.PreimageTracer = names[found]
	}
	return nil
}

type trial struct{ onBlock, onCall *query.Call }

var errIncomplete = errors.New("the tracer's answer is incomplete")

func newTrial[T any](block *chain.Block, how query.TraceOptions, parse func(*jx.Decoder) (T, error), complete func(T) bool) *trial {
	call := map[string]any{"data": hexutil.Bytes(probeCode), "gas": hexutil.Uint64(1_000_000)}
	return &trial{
		onBlock: query.Traces(new([]T), block, how, parse),
		onCall: &query.Call{Method: "debug_traceCall", Params: []any{call, "latest", how}, Take: func(raw json.RawMessage) error {
			result, err := parse(jx.DecodeBytes(raw))
			if err == nil && !complete(result) {
				return errIncomplete
			}
			return err
		}},
	}
}

func (t *trial) failure(block *chain.Block) error {
	switch {
	case errors.Is(t.onCall.Err, errIncomplete):
		return t.onCall.Err
	case len(block.Receipts) > 0:
		return t.onBlock.Err
	// geth refuses to trace genesis, which shows that it has the method.
	case t.onBlock.Err != nil && (block.Number > 0 || upstream.Unsupported(t.onBlock.Err) || errors.Is(t.onBlock.Err, source.ErrUnreachable)):
		return t.onBlock.Err
	}
	return t.onCall.Err
}
