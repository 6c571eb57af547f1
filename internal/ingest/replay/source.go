// Package replay is the source that runs a block in go-ethereum's EVM, on state
// that it reads from the node. It needs the chain's rules, and its result counts
// only if the run reproduces the node's receipts and passes its audit.
package replay

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/vm"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/audit"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// Name is the source's name.
const Name = "replay"

// codeCacheBytes holds the contracts of some dozens of mainnet blocks.
const codeCacheBytes = 64 << 20

// Config is what replay needs to know of the chain and the node.
type Config struct {
	Rules *Rules
	// Tracer says that the node has the prestateTracer, which saves most state reads.
	Tracer bool
	// SpareTracer keeps the tracer for what only it can show: how an L2's fees divide among a block's transactions.
	SpareTracer bool
}

// Source implements source.Source. Between blocks it keeps only code, by its hash.
type Source struct {
	node        query.Node
	rules       *Rules
	tracer      bool
	spareTracer bool
	auditor     *audit.Auditor
	prefetched  query.Prefetched

	code  *lru.SizeConstrainedCache[common.Hash, []byte]
	jumps vm.JumpDestCache
	// needsCode is set while the node's prestates come without code hashes.
	needsCode atomic.Bool
	// lastFit is the guessed rule set that last reproduced a block.
	lastFit atomic.Pointer[ruleSet]
	// hashed is set once a header has had its hash. Some chains hash theirs in another way than Ethereum.
	hashed atomic.Bool
}

// New returns a source that reads state from node.
func New(node query.Node, cfg Config) *Source {
	return &Source{
		node: node, rules: cfg.Rules, tracer: cfg.Tracer, spareTracer: cfg.SpareTracer, auditor: audit.New(node),
		code:  lru.NewSizeConstrainedCache[common.Hash, []byte](codeCacheBytes),
		jumps: core.NewJumpDestCache(),
	}
}

// Name implements source.Source.
func (*Source) Name() string { return Name }

// Lacks implements source.Source.
func (*Source) Lacks() chain.Parts { return 0 }

// Prefetch implements source.Prefetcher. It makes the calls of fetchBlock.
func (s *Source) Prefetch(ctx context.Context, block common.Hash) {
	r := &replay{request: source.Request{Block: new(chain.Block)}}
	if r.request.Hash = block; s.usesTracer(r.request) {
		s.prefetched.Start(ctx, s.node, query.Block(&r.body, r.request.Block), r.prestateCall(s.needsCode.Load()))
	}
}

// Derive implements source.Source.
func (s *Source) Derive(ctx context.Context, request source.Request) (*chain.Derived, error) {
	r, err := s.prepare(ctx, request)
	if err != nil {
		return nil, err
	}
	changes, err := r.tryRules(ctx)
	if errors.Is(err, source.ErrMismatch) && r.wantPrestates() {
		// The tracer may be at fault.
		if err := r.fetch(r.parent.Flush()...); err != nil {
			return nil, err
		}
		if changes, err = r.tryRules(ctx); err == nil {
			r.audit.Distrust()
		}
	}
	return changes, err
}

// usesTracer is false for every other try while the node doesn't answer. The
// prestates may be too much for it, and replay is as exact without them.
func (s *Source) usesTracer(request source.Request) bool {
	return s.tracer && !s.spareTracer && (request.Failures%2 == 0 || !errors.Is(request.LastErr, source.ErrUnreachable))
}

func mismatch(format string, args ...any) error {
	return fmt.Errorf("%w: %s", source.ErrMismatch, fmt.Sprintf(format, args...))
}
