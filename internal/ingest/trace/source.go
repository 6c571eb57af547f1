// Package trace is the source that reads a block's changes from the node's
// prestateTracer. It needs no rules, so it works on any chain, but it sees no
// system call or reward, and has preimages and transfers only if other tracers list them.
package trace

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/audit"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// Name is the source's name.
const Name = "trace"

// Config is what trace needs to know of the chain and the node.
type Config struct {
	// PreimageTracer is a key of PreimageParsers, or empty if the node has none.
	PreimageTracer string
	// CallTracer says that the node has it.
	CallTracer bool
	// KnownRules says that the chain runs Ethereum's. A block's withdrawalsRoot is then
	// that of its withdrawals, and it has no system calls before Cancun.
	KnownRules bool
}

// Source implements source.Source.
type Source struct {
	node    query.Node
	cfg     Config
	auditor *audit.Auditor
	// These say that the last block with transactions had to go without its preimages, or its calls.
	preimagesFail, callsFail atomic.Bool
}

// New returns a source that reads node's traces.
func New(node query.Node, cfg Config) *Source {
	return &Source{node: node, cfg: cfg, auditor: audit.New(node)}
}

// Name implements source.Source.
func (*Source) Name() string { return Name }

// Lacks implements source.Source.
func (s *Source) Lacks() chain.Parts {
	lacks := chain.SystemParts
	if s.cfg.PreimageTracer == "" {
		lacks |= chain.Preimages
	}
	if !s.cfg.CallTracer {
		lacks |= chain.EtherTransfers
	}
	return lacks
}

// Derive implements source.Source.
func (s *Source) Derive(ctx context.Context, request source.Request) (*chain.Derived, error) {
	t := &trace{Source: s, request: request, parent: query.NewState(request.Parent), post: query.NewState(request.Hash)}
	awaitCalls := t.askForCalls(ctx)
	changes, err := t.run(ctx)
	noCalls := awaitCalls()
	if err != nil {
		return nil, err
	}
	// Transfers can be added later, so only the first of a run of blocks waits for them.
	if noCalls != nil && !request.LastTry && !s.callsFail.Load() {
		return nil, noCalls
	}
	var lacks chain.Parts
	if !s.cfg.KnownRules || t.body.ParentBeaconBlockRoot != nil {
		lacks |= chain.SystemCalls
	}
	if !t.body.Difficulty.IsZero() {
		lacks |= chain.MiningRewards
	}
	if len(request.Receipts) > 0 {
		if s.preimagesFail.Store(t.known == nil); t.known == nil {
			lacks |= chain.Preimages
		}
		if s.callsFail.Store(t.calls == nil); t.calls == nil {
			lacks |= chain.EtherTransfers
		}
	}
	derived := changes.Finish(lacks)
	if derived.Changes, err = t.audited(ctx, derived.Changes); err != nil {
		return nil, err
	}
	if !lacks.Overlaps(chain.EtherTransfers) {
		derived.Transfers = source.Balanced(t.transfers(), derived.Changes)
	}
	return derived, nil
}

// wantsPreimages is false where their tracer may be what fails, since changes
// without preimages are better than none. Once it has cost one block its whole
// time, the next blocks go without it on every other try.
func (s *Source) wantsPreimages(request source.Request) bool {
	mayFail := request.LastTry || request.Failures%2 == 1 && s.preimagesFail.Load()
	return s.cfg.PreimageTracer != "" && (!mayFail || errors.Is(request.LastErr, errNoCalls))
}
