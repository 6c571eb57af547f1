package audit

import (
	"bytes"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// claim is what a source says of one key. With no changes, it says that the key stayed as it was.
type claim struct {
	source.Key
	kind
	// assumed is the value that the source began with, or nil if it names none.
	assumed []byte
	changes []*chain.Change
	// holdsAfter says that the value after the block is to be compared too.
	holdsAfter bool
	// before and after are the node's values, or nil where they have not been read.
	before, after []byte
}

// gatherClaims makes one for each key that changes or is assumed, and for
// each that is likely to change, in case the source has left it out.
func (a *Audit) gatherClaims() {
	a.claims, a.byKey = nil, map[source.Key]*claim{}
	for _, address := range a.hidden {
		a.claim(source.BalanceOf(address), kind{role: hidden})
	}
	for i := range a.block.Transactions {
		a.claimNamed(&a.block.Transactions[i])
	}
	// A destroyed contract's slots are cleared without being listed.
	destroyed := map[common.Address]bool{}
	for i := range a.changes {
		if a.changes[i].Destroyed {
			destroyed[a.changes[i].Address] = true
		}
	}
	for i := range a.changes {
		change := &a.changes[i]
		if change.Field == chain.Storage && destroyed[change.Address] {
			continue
		}
		c := a.claim(source.KeyOf(change), kindOf(change))
		if c.changes = append(c.changes, change); len(c.changes) == 1 {
			c.assumed = append([]byte{}, change.Previous...)
		}
	}
	for _, value := range a.assumed {
		if c := a.claim(value.Key, kind{role: unchanged, field: value.Field}); c.assumed == nil {
			c.assumed = append([]byte{}, value.Bytes...)
		}
	}
}

// claimNamed makes the claims of the keys that a transaction changes by its own fields.
func (a *Audit) claimNamed(tx *query.TxOutline) {
	add := func(address common.Address, r role, field chain.Field) {
		k := kind{role: r, field: field}
		if field == chain.Balance {
			k.txType = tx.Type.Uint64()
		}
		a.claim(source.Key{Address: address, Field: field}, k)
	}
	add(tx.From, sender, chain.Balance)
	add(tx.From, sender, chain.Nonce)
	if tx.To != nil && !tx.Value.IsZero() {
		add(*tx.To, recipient, chain.Balance)
	}
}

// claim returns the key's, which keeps the kind that it was first given.
func (a *Audit) claim(key source.Key, k kind) *claim {
	c := a.byKey[key]
	if c == nil {
		c = &claim{Key: key, kind: k, holdsAfter: k.role != unchanged && !a.block.SkipAfter(key)}
		a.byKey[key], a.claims = c, append(a.claims, c)
	}
	return c
}

func (c *claim) wrong() bool { return c.wrongBefore() || c.broken() || c.wrongAfter() }

func (c *claim) wrongBefore() bool {
	return c.before != nil && c.assumed != nil && !bytes.Equal(c.assumed, c.before)
}

// broken reports whether a change begins with another value than the one before it left.
func (c *claim) broken() bool {
	for i := 1; i < len(c.changes); i++ {
		if !bytes.Equal(c.changes[i-1].Value, c.changes[i].Previous) {
			return true
		}
	}
	return false
}

func (c *claim) wrongAfter() bool {
	if !c.holdsAfter || c.after == nil {
		return false
	}
	if len(c.changes) == 0 {
		return c.before != nil && !bytes.Equal(c.before, c.after)
	}
	return !bytes.Equal(c.changes[len(c.changes)-1].Value, c.after)
}
