package replay

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// audit compares a few accounts in the prestates with the node's plain reads.
// A wrong balance or nonce seldom shows in a receipt, and a tracer that works
// them out backwards from a started transaction gets them wrong for a whole
// kind of transaction. So the first of each kind is looked at.
type audit struct {
	*replay
	read map[common.Address]*query.Account
}

func (r *replay) newAudit() (*audit, []*query.Call) {
	a := &audit{replay: r, read: map[common.Address]*query.Account{}}
	if r.prestates == nil {
		return a, nil
	}
	type kind struct {
		txType uint64
		pays   bool
	}
	var calls []*query.Call
	seen := map[kind]bool{}
	for i, msg := range r.messages {
		k := kind{r.body.Transactions[i].Type.Uint64(), !msg.Value.IsZero()}
		if seen[k] {
			continue
		}
		seen[k] = true
		sample := []common.Address{r.header.Coinbase, msg.From}
		if msg.To != nil && k.pays {
			sample = append(sample, *msg.To)
		}
		if len(msg.SetCodeAuthorizations) > 0 {
			if authority, err := msg.SetCodeAuthorizations[0].Authority(); err == nil {
				sample = append(sample, authority)
			}
		}
		for _, address := range sample {
			if a.read[address] == nil {
				a.read[address] = new(query.Account)
				calls = append(calls, a.read[address].BalanceAndNonce(address, r.parent.At)...)
			}
		}
	}
	return a, calls
}

// finish wants every account from the node, if the prestates have one wrong. Its calls must have succeeded.
func (a *audit) finish() {
	if a.passed() {
		return
	}
	for _, accounts := range a.prestates {
		for address := range accounts {
			a.parent.WantAccount(address)
		}
	}
}

func (a *audit) passed() bool {
	for address, read := range a.read {
		for _, accounts := range a.prestates {
			if traced := accounts[address]; traced != nil {
				if first := traced.Over(source.Account{}); first.Nonce != read.Nonce.Uint64() || first.Balance != read.Balance.Int {
					return false
				}
				break
			}
		}
	}
	return true
}
