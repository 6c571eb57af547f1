package statediff

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/chain"
)

// replay is what is known of one block, shared by its runs.
type replay struct {
	*Differ
	job Job
	// fetch and canonicalHash ask the node, within the job's context.
	fetch         func(...*query) error
	canonicalHash func(number uint64) (common.Hash, error)

	body     body
	header   *types.Header
	uncles   []*types.Header
	messages []*core.Message
	receipts []outcome
	// blobFee is nil unless the node had to be asked for it.
	blobFee   *big.Int
	ancestors map[uint64]common.Hash

	prestates    []prestate // nil without a tracer
	parent, post *remoteState
	book         *codeBook
}

// Replay runs the block in go-ethereum's EVM. It returns ErrMismatch unless the
// run reproduces the block's receipts.
func (d *Differ) Replay(ctx context.Context, job Job) (*chain.Derived, error) {
	r, err := d.prepare(ctx, job)
	if err != nil {
		return nil, err
	}
	changes, err := r.tryRules(ctx)
	if errors.Is(err, ErrMismatch) && r.prestates != nil && !d.report.public {
		// The tracer may be at fault, and a small chain can afford to go without it.
		r.prestates = nil
		return r.tryRules(ctx)
	}
	return changes, err
}

func (r *replay) tryRules(ctx context.Context) (*chain.Derived, error) {
	var first error
	for _, rules := range r.candidates(r.header) {
		changes, err := r.runConfirmed(ctx, &plan{config: rules.config, skippedCalls: map[common.Address]bool{}})
		if err == nil {
			r.lastFit.Store(rules)
		}
		if !errors.Is(err, ErrMismatch) {
			return changes, err
		}
		if first == nil {
			first = fmt.Errorf("%w (rules: %s)", err, rules.name)
		}
	}
	if first == nil {
		first = mismatch("no known fork has the fields of its header")
	}
	return nil, first
}

// runConfirmed runs the block until the node's state bears out the steps that no receipt covers.
func (r *replay) runConfirmed(ctx context.Context, p *plan) (*chain.Derived, error) {
	for {
		x, err := r.runOnKnownState(ctx, p)
		if err != nil {
			return nil, err
		}
		if !r.report.public && x.state != nil {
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
		return x.state.finish(true), nil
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
		if err := r.fetch(r.parent.flush()...); err != nil {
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
		parent: r.parent, code: r.book, fetch: r.fetch, guessing: guessing,
		accounts: map[common.Address]*types.StateAccount{},
	}}
}

// confirm compares the system calls and rewards with the node's state after the
// block. Receipts say nothing of either, and nodes differ: Hardhat has the beacon
// roots contract but never calls it, and proof of authority pays no reward. Where
// the node left a step out, confirm amends the plan to do the same.
func (x *execution) confirm() (amended bool, err error) {
	sound := x.finished && x.err == nil
	var written []chain.Change
	for _, change := range x.state.list {
		if change.Field == chain.Storage && (change.Phase == chain.SystemBefore || sound && change.Phase == chain.SystemAfter) {
			written = append(written, change)
			x.post.wantSlot(slotKey{change.Address, change.Slot})
		}
	}
	mined := sound && x.header.Difficulty.Sign() > 0
	if mined {
		x.post.wantAccount(x.evm.Context.Coinbase)
	}
	if err := x.fetch(x.post.flush()...); err != nil {
		return false, err
	}
	for _, change := range written {
		switch x.post.slots[slotKey{change.Address, change.Slot}].hash() {
		case common.Hash(change.Value):
		case common.Hash(change.Previous):
			amended = amended || !x.plan.skippedCalls[change.Address]
			x.plan.skippedCalls[change.Address] = true
		default:
			return false, mismatch("the system call to %s left another value in slot %s", change.Address, change.Slot)
		}
	}
	if amended || !mined {
		return amended, nil
	}
	miner, balance := x.feeRecipientBalance()
	switch theirs := &x.post.accounts[miner].balance; {
	case theirs.Eq(balance):
		return false, nil
	case x.plan.unrewarded:
		return false, mismatch("the miner %s has %s wei after the block, which no known reward explains", miner, theirs.Dec())
	}
	x.plan.unrewarded = true
	return true, nil
}
