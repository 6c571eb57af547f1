package replay

import (
	"context"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/audit"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// beginAudit leaves out the state after the block where the rules are beyond doubt: it follows from the state before.
func (r *replay) beginAudit() {
	txs := make([]query.TxOutline, len(r.body.Transactions))
	for i := range txs {
		txs[i] = r.body.Transactions[i].TxOutline
	}
	r.audit = r.auditor.Begin(audit.Block{
		Block: r.request.Block, Miner: r.body.Miner, BaseFee: r.body.BaseFeePerGas, Transactions: txs,
		Before: r.parent, After: r.post, SkipAfter: func(source.Key) bool { return r.rules.Public },
	})
}

// audited returns the run's result, if the node's state bears it out. Rules can
// differ in their fees alone, so balances are corrected. Anything else that
// differs shows that the run went another way, and may have missed more.
func (x *execution) audited(ctx context.Context) (*chain.Derived, error) {
	derived := x.state.Finish(x.Lacks())
	if err := x.audit.Run(ctx, derived.Changes, x.reader.assumed); err != nil {
		return nil, err
	}
	if x.audit.WrongBefore() {
		return nil, mismatch("the node's prestates are not its state before the block")
	}
	for _, key := range x.audit.WrongAfter() {
		if key.Field != chain.Balance {
			return nil, mismatch("the node's state after the block has another nonce, code or slot for %s", key.Address)
		}
	}
	derived.Changes = x.audit.Corrected()
	derived.Transfers = source.Balanced(x.transfers, derived.Changes)
	return derived, nil
}

// wantPrestates wants from the node all that the prestates have, so that no run
// takes a value from them. It reports whether there was any to want.
func (r *replay) wantPrestates() (wanted bool) {
	for _, accounts := range r.prestates {
		for address, account := range accounts {
			wanted = wanted || r.parent.Account(address) == nil
			r.parent.WantAccount(address)
			for slot := range account.Storage {
				wanted = r.parent.Want(source.Key{Address: address, Field: chain.Storage, Slot: slot}) > 0 || wanted
			}
		}
	}
	return wanted
}
