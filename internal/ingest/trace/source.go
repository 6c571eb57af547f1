// Package trace is the source that reads a block's changes from the node's
// prestateTracer. It needs no rules, so it works on any chain, but it sees no
// system call or reward, and has preimages only if another tracer lists them.
package trace

import (
	"context"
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
	// KnownRules says that the chain runs Ethereum's. A block's withdrawalsRoot is then
	// that of its withdrawals, and it has no system calls before Cancun.
	KnownRules bool
}

// Source implements source.Source.
type Source struct {
	node    query.Node
	cfg     Config
	auditor *audit.Auditor
	// preimagesFail says that the last block with transactions had to go without its preimages.
	preimagesFail atomic.Bool
}

// New returns a source that reads node's traces.
func New(node query.Node, cfg Config) *Source {
	return &Source{node: node, cfg: cfg, auditor: audit.New(node)}
}

// Name implements source.Source.
func (*Source) Name() string { return Name }

// Lacks implements source.Source.
func (s *Source) Lacks() chain.Parts {
	if s.cfg.PreimageTracer == "" {
		return chain.SystemParts | chain.Preimages
	}
	return chain.SystemParts
}

// Derive implements source.Source.
func (s *Source) Derive(ctx context.Context, request source.Request) (*chain.Derived, error) {
	t := &trace{Source: s, request: request, parent: query.NewState(request.Parent), post: query.NewState(request.Hash)}
	changes, err := t.run(ctx)
	if err != nil {
		return nil, err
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
	}
	derived := changes.Finish(lacks)
	if derived.Changes, err = t.audited(ctx, derived.Changes); err != nil {
		return nil, err
	}
	return derived, nil
}

// wantsPreimages is false where their tracer may be what fails, since changes
// without preimages are better than none. Once it has cost one block its whole
// time, the next blocks go without it on every other try.
func (s *Source) wantsPreimages(request source.Request) bool {
	return s.cfg.PreimageTracer != "" && !request.LastTry && (request.Failures%2 == 0 || !s.preimagesFail.Load())
}
