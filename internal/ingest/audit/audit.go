// Package audit holds what a source says of a block against the node's state
// before and after it, since receipts confirm no balance, nonce, code or slot.
// It makes only plain state reads, and knows no source.
package audit

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

const (
	// budget is the most calls that a block's audit makes while nothing differs.
	budget = 48
	// distrustedBlocks is for how long all is read after a difference. A fault may
	// show in only a few transactions, which a sample would often miss.
	distrustedBlocks = 1024
)

// Auditor is what one source's audits have learnt of its node. It is safe for concurrent use.
type Auditor struct {
	node query.Node
	// trustedFrom is the first block for which a sample is enough.
	trustedFrom atomic.Uint64
	// version is the node's web3_clientVersion, once that has mattered.
	version atomic.Pointer[string]
	// arbitrumFees are the fee accounts that ArbOS last named.
	arbitrumFees atomic.Pointer[[]common.Address]
}

// New returns an auditor that trusts node.
func New(node query.Node) *Auditor { return &Auditor{node: node} }

// Block is what an audit needs to know of a block.
type Block struct {
	*chain.Block
	Miner common.Address
	// BaseFee is nil before London.
	BaseFee      *upstream.Quantity
	Transactions []query.TxOutline
	// Before and After are shared with the source, so that nothing is read twice.
	Before, After *query.State
	// SkipAfter reports whether a key's value after the block is not to be compared.
	SkipAfter func(source.Key) bool
}

// Audit is one block's.
type Audit struct {
	*Auditor
	block Block
	// hidden has the accounts whose balances the chain may change outside its transactions' diffs.
	hidden []common.Address
	// calls counts the reads that the audit has added.
	calls int

	changes []chain.Change
	assumed []source.Value
	claims  []*claim
	byKey   map[source.Key]*claim
}

// Begin wants the reads that don't depend on the changes, so that they can share the source's next round trip.
func (a *Auditor) Begin(block Block) *Audit {
	audit := &Audit{Auditor: a, block: block}
	audit.watch(audit.hiddenAccounts()...)
	if audit.onArbitrum() {
		audit.watchArbitrum()
	}
	return audit
}

func (a *Audit) watch(accounts ...common.Address) {
	a.hidden = append(a.hidden, accounts...)
	for _, address := range accounts {
		if key := source.BalanceOf(address); !a.block.SkipAfter(key) {
			a.calls += a.block.Before.Want(key) + a.block.After.Want(key)
		}
	}
}

// Distrusted reports whether every value of this block is to be read from the node.
func (a *Audit) Distrusted() bool { return a.block.Number < a.trustedFrom.Load() }

// Distrust has every value of this block read, and of those that follow for a while.
func (a *Audit) Distrust() {
	for until := a.block.Number + distrustedBlocks; ; {
		if from := a.trustedFrom.Load(); from >= until || a.trustedFrom.CompareAndSwap(from, until) {
			return
		}
	}
}

// Run compares the block's changes, which must be in order, and the other values
// that the source has assumed of the state before it. It reads a sample, and
// everything if any of that differs.
func (a *Audit) Run(ctx context.Context, changes []chain.Change, assumed []source.Value) error {
	a.changes, a.assumed = changes, assumed
	a.gatherClaims()
	if !a.Distrusted() {
		a.wantSample()
		if err := a.read(ctx); err != nil || !a.surprised() {
			return err
		}
	}
	for _, c := range a.claims {
		a.want(c)
	}
	err := a.read(ctx)
	if err == nil && a.surprised() {
		a.Distrust()
	}
	return err
}

func (a *Audit) want(c *claim) {
	a.calls += a.block.Before.Want(c.Key)
	if c.holdsAfter {
		a.calls += a.block.After.Want(c.Key)
	}
}

// read fetches what is wanted, and gives each claim the node's values.
func (a *Audit) read(ctx context.Context) error {
	if err := a.node.Ask(ctx, append(a.block.Before.Flush(), a.block.After.Flush()...)...); err != nil {
		return err
	}
	if a.onArbitrum() && a.watchNewArbitrumFees() {
		a.gatherClaims()
		return a.read(ctx)
	}
	for _, c := range a.claims {
		c.before, c.after = a.block.Before.Value(c.Key), a.block.After.Value(c.Key)
	}
	return a.allowForCheatCodes(ctx)
}

// surprised reports whether anything differs but the balances that chains are known to hide.
func (a *Audit) surprised() bool {
	return slices.ContainsFunc(a.claims, func(c *claim) bool { return c.role != hidden && c.wrong() })
}

// WrongBefore reports whether Run found that the source began with a value that the node did not have.
func (a *Audit) WrongBefore() bool { return slices.ContainsFunc(a.claims, (*claim).wrongBefore) }

// WrongAfter returns the keys that Run found to end with another value than the node's.
func (a *Audit) WrongAfter() (keys []source.Key) {
	for _, c := range a.claims {
		if c.wrongAfter() {
			keys = append(keys, c.Key)
		}
	}
	return keys
}
