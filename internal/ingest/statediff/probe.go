package statediff

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Report is what an upstream can do for account changes.
type Report struct {
	// Rules names the rules that replay would use; it is empty if they are unknown.
	Rules string
	// StateReads says that the node reads state at a block's hash. Both sources need it.
	StateReads bool
	// Tracer says that debug_traceBlockByHash has the prestateTracer, and Diffs that this has a diff mode.
	Tracer, Diffs bool
	// PreimageTracer is the tracer that gives the trace source its preimages, if there is one.
	PreimageTracer string

	chainID uint64
	rules   []*ruleSet
	// guessed says that rules are candidates.
	guessed bool
	// public says that the chain is one of go-ethereum's networks: its rules are
	// beyond doubt, and its blocks too large to read without a tracer.
	public bool
	// whyNoState and whyNoTracer are the node's own words.
	whyNoState, whyNoTracer error
}

// ErrWrongGenesis is a genesis file that is for another chain than the upstream's.
var ErrWrongGenesis = errors.New("--genesis is for another chain")

// Probe finds out what the upstream can do. genesis may be nil. Any error but
// ErrWrongGenesis is the upstream's trouble, and may pass.
func Probe(ctx context.Context, client *upstream.Client, genesis *params.ChainConfig) (*Report, error) {
	r, n := &Report{chainID: client.ChainID()}, node{client}
	if genesis != nil && (!genesis.ChainID.IsUint64() || genesis.ChainID.Uint64() != r.chainID) {
		return nil, fmt.Errorf("%w: its chain ID is %s, and the upstream's is %d", ErrWrongGenesis, genesis.ChainID, r.chainID)
	}
	var (
		version     string
		first, head sampleBlock
	)
	if err := n.ask(ctx, into(&head, "eth_getBlockByNumber", "latest", false)); err != nil {
		return nil, err
	}
	state := into(new(word), "eth_getBalance", common.Address{}, atBlock{head.Hash})
	if err := n.try(ctx, state, into(&first, "eth_getBlockByNumber", "0x0", false), into(&version, "web3_clientVersion")); err != nil {
		return nil, err
	}
	r.chooseRules(genesis, version, first.Hash)
	r.StateReads, r.whyNoState = state.err == nil, state.err
	return r, r.probeTracers(ctx, n, head)
}

// try leaves in each query's err why the node can't answer it. Gateways refuse
// a method with a bare HTTP status or let it time out, which is told from an
// outage by another call getting through each time.
func (n node) try(ctx context.Context, queries ...*query) error {
	for _, q := range queries {
		for range askTries {
			if q.err = n.ask(ctx, q); !errors.Is(q.err, ErrUnreachable) {
				break
			}
			if err := n.ask(ctx, into(new(word), "eth_blockNumber")); err != nil {
				return err
			}
		}
	}
	return nil
}

// developmentNode matches the nodes that keep their own rules under any chain ID, as when they fork a network.
var developmentNode = regexp.MustCompile(`(?i)^(anvil|hardhat)`)

// chooseRules takes the zero hash for a genesis block that the node no longer has.
func (r *Report) chooseRules(genesis *params.ChainConfig, version string, first common.Hash) {
	if genesis != nil {
		r.Rules, r.rules = "the rules in --genesis", []*ruleSet{{"--genesis", genesis}}
		return
	}
	if slices.Contains(developmentChains, r.chainID) || developmentNode.MatchString(version) {
		r.Rules, r.rules, r.guessed = "the development rules that reproduce each block", likelyRules(r.chainID), true
		return
	}
	for _, known := range networks {
		if known.config.ChainID.Uint64() == r.chainID && (first == known.genesis || first == common.Hash{}) {
			r.Rules, r.rules, r.public = known.name+"'s rules", []*ruleSet{{known.name, known.config}}, true
		}
	}
}

type sampleBlock struct {
	Hash         common.Hash
	Number       word
	Transactions []common.Hash
}

// sampleDepth is how far below the head a block with transactions is looked for.
const sampleDepth = 8

// sample returns the recent block that is cheapest to trace, if possible one with transactions.
func sample(ctx context.Context, n node, head sampleBlock) (*chain.Block, error) {
	blocks := make([]sampleBlock, min(head.Number.Uint64(), sampleDepth))
	queries := make([]*query, len(blocks))
	for i := range blocks {
		queries[i] = optional(into(&blocks[i], "eth_getBlockByNumber", hexutil.Uint64(head.Number.Uint64()-uint64(i)), false))
	}
	if err := n.ask(ctx, queries...); err != nil {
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
func (r *Report) probeTracers(ctx context.Context, n node, head sampleBlock) error {
	block, err := sample(ctx, n, head)
	if err != nil {
		return err
	}
	trials := []*trial{
		newTrial(block, tracer(prestateTracer, "disableCode"), parsePrestate, func(prestate) bool { return true }),
		newTrial(block, tracer(prestateTracer, "diffMode"), parseDiff, func(diff) bool { return true }),
	}
	names := []string{keccakTracer, erc7562Tracer}
	for _, name := range names {
		trials = append(trials, newTrial(block, tracer(name), preimageParsers[name], func(known *knownHashes) bool {
			inputs, _ := known.preimages(crypto.Keccak256Hash(probeInput[:]))
			return len(inputs) > 0
		}))
	}
	failures := make([]error, len(trials))
	for i, t := range trials {
		if i > 0 && (failures[0] != nil || i == len(trials)-1 && failures[i-1] == nil) {
			failures[i] = errors.ErrUnsupported // not worth a trace
			continue
		}
		if err := n.try(ctx, t.onBlock, t.onCall); err != nil {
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

type trial struct{ onBlock, onCall *query }

var errIncomplete = errors.New("the tracer's answer is incomplete")

func newTrial[T any](block *chain.Block, how traceOptions, parse func(*jx.Decoder) (T, error), complete func(T) bool) *trial {
	call := map[string]any{"data": hexutil.Bytes(probeCode), "gas": hexutil.Uint64(1_000_000)}
	return &trial{
		onBlock: traceQuery(new([]T), block, how, parse),
		onCall: &query{method: "debug_traceCall", params: []any{call, "latest", how}, take: func(raw json.RawMessage) error {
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
	case errors.Is(t.onCall.err, errIncomplete):
		return t.onCall.err
	case len(block.Receipts) > 0:
		return t.onBlock.err
	// geth refuses to trace genesis, which shows that it has the method.
	case t.onBlock.err != nil && (block.Number > 0 || upstream.Unsupported(t.onBlock.err) || errors.Is(t.onBlock.err, ErrUnreachable)):
		return t.onBlock.err
	}
	return t.onCall.err
}
