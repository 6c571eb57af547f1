package audit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/ethpush/ethpush/internal/chain"
)

// role is how a key comes to be in a block. The sample takes them in this order.
type role int

const (
	hidden role = iota
	changed
	sender
	recipient
	unchanged
)

// kind is what claims have in common that a node gets wrong together. A tracer
// that works the sender's balance out backwards misses one type's fee, and
// others slip where a slot or code is first set, or is cleared.
type kind struct {
	role         role
	field        chain.Field
	txType       uint64
	set, cleared bool
}

func kindOf(change *chain.Change) kind {
	k := kind{role: changed, field: change.Field}
	if change.Field == chain.Storage || change.Field == chain.Code {
		k.set, k.cleared = isZero(change.Previous), isZero(change.Value)
	}
	return k
}

func isZero(value []byte) bool { return len(bytes.TrimLeft(value, "\x00")) == 0 }

// wantSample wants one claim of each kind, then a second of each, and so on until the budget is spent.
func (a *Audit) wantSample() {
	// A nonce is read with its balance, and both before and after.
	const dearest = 4

	// What is read anyway is no sample of the rest.
	unread := slices.DeleteFunc(slices.Clone(a.claims), func(c *claim) bool {
		saysNothing := c.assumed == nil && !c.holdsAfter
		return saysNothing || a.block.Before.Wants(c.Key) && (!c.holdsAfter || a.block.After.Wants(c.Key))
	})
	// The block is the seed, so that every server and every try takes the same.
	random := rand.New(rand.NewPCG(binary.BigEndian.Uint64(a.block.Hash[:]), a.block.Number))
	random.Shuffle(len(unread), func(i, j int) { unread[i], unread[j] = unread[j], unread[i] })

	var rounds [budget][]*claim
	seen := map[kind]int{}
	for _, c := range unread {
		// Code is large, so one of a kind must do.
		if round := seen[c.kind]; round == 0 || round < len(rounds) && c.Field != chain.Code {
			rounds[round] = append(rounds[round], c)
			seen[c.kind]++
		}
	}
	for _, round := range rounds {
		slices.SortStableFunc(round, func(a, b *claim) int { return cmp.Compare(a.role, b.role) })
		for _, c := range round {
			if a.calls+dearest > budget {
				return
			}
			a.want(c)
		}
	}
}
