package replay

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/audit"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// replay is what is known of one block, shared by its runs.
type replay struct {
	*Source
	request source.Request
	// fetch and canonicalHash ask the node, within the request's context.
	fetch         func(...*query.Call) error
	canonicalHash func(number uint64) (common.Hash, error)

	body     body
	header   *types.Header
	uncles   []*types.Header
	messages []*core.Message
	receipts []query.Outcome
	// blobFee is nil unless the node had to be asked for it.
	blobFee   *big.Int
	ancestors map[uint64]common.Hash

	prestates    []query.Prestate // nil without a tracer
	parent, post *query.State
	audit        *audit.Audit
	codes        *blockCode
}

func (r *replay) tryRules(ctx context.Context) (*chain.Derived, error) {
	var first error
	for _, rules := range r.candidates(r.header) {
		changes, err := r.runConfirmed(ctx, &plan{config: rules.config, skippedCalls: map[common.Address]bool{}})
		if err == nil {
			r.lastFit.Store(rules)
		}
		if !errors.Is(err, source.ErrMismatch) {
			return changes, err
		}
		if first == nil {
			first = fmt.Errorf("%w (rules: %s)", err, rules.name)
		}
	}
	return nil, first
}

// runConfirmed runs the block until the node's state confirms the steps that no receipt covers.
func (r *replay) runConfirmed(ctx context.Context, p *plan) (*chain.Derived, error) {
	for {
		x, err := r.runOnKnownState(ctx, p)
		if err != nil {
			return nil, err
		}
		if !r.rules.Public && x.state != nil {
			amended, err := x.confirm()
			if err != nil {
				return nil, err
			}
			if amended {
				continue
			}
		}
		if x.err != nil {
			return nil, x.err
		}
		return x.audited(ctx)
	}
}

// Each run on guesses costs the CPU of a whole block and saves all but one of
// its misses a round trip. It goes on while that pays; the first few runs are
// what it takes to get from an address through a proxy to a slot.
const (
	freeGuessingRuns = 4
	maxGuessingRuns  = 200
	worthwhileMisses = 4
)

// runOnKnownState returns a run that read nothing but the parent's real state.
func (r *replay) runOnKnownState(ctx context.Context, p *plan) (*execution, error) {
	for runs, guessing := 1, true; ; runs++ {
		x := r.newExecution(p, guessing)
		x.run(ctx)
		if err := errors.Join(ctx.Err(), x.reader.err); err != nil {
			return nil, err
		}
		if err := r.fetch(r.parent.Flush()...); err != nil {
			return nil, err
		}
		if x.reader.guessedRight() {
			return x, nil
		}
		guessing = runs < freeGuessingRuns || runs < maxGuessingRuns && x.reader.guesses() >= worthwhileMisses
	}
}

func (r *replay) newExecution(p *plan, guessing bool) *execution {
	return &execution{replay: r, plan: p, reader: &reader{
		parent: r.parent, code: r.codes, fetch: r.fetch, guessing: guessing,
		accounts: map[common.Address]*types.StateAccount{},
	}}
}
