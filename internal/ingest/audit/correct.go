package audit

import (
	"bytes"
	"slices"

	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// Corrected returns the changes that Run was given, made to lead from the node's
// state before the block to its state after it. What no step explains is a system
// step after the transactions. It may be called once.
func (a *Audit) Corrected() []chain.Change {
	wrong := slices.DeleteFunc(slices.Clone(a.claims), func(c *claim) bool { return !c.wrong() })
	if len(wrong) == 0 {
		return a.changes
	}
	// current has each wrong key's value as the steps go by, and later what follows a change says that it left.
	current, later := map[source.Key][]byte{}, map[*chain.Change][]byte{}
	// Where one change ends and the next begins with two values, the side that has proved wrong is not believed.
	endsWrong := map[chain.Field]bool{}
	for _, key := range a.WrongAfter() {
		endsWrong[key.Field] = true
	}
	for _, c := range wrong {
		if current[c.Key] = c.before; c.before == nil {
			current[c.Key] = c.assumed
		}
		if c.Field == chain.Balance || endsWrong[c.Field] {
			c.noteLaterValues(later)
		}
	}
	for rest := a.changes; len(rest) > 0; {
		size := 1
		for size < len(rest) && rest[size].Step == rest[0].Step {
			size++
		}
		a.correctStep(rest[:size], current, later)
		rest = rest[size:]
	}

	var unexplained []chain.Change
	for _, c := range wrong {
		last := len(c.changes) - 1
		switch {
		case !c.holdsAfter || c.after == nil:
		case last >= 0 && c.changes[last].Phase >= chain.SystemAfter:
			c.changes[last].Value = c.after
		default:
			unexplained = append(unexplained, chain.Change{
				Step: chain.Step{Phase: chain.SystemAfter}, Address: c.Address, Field: c.Field, Slot: c.Slot,
				Previous: current[c.Key], Value: c.after,
			})
		}
	}
	changes := slices.DeleteFunc(append(a.changes, unexplained...), func(c chain.Change) bool { return bytes.Equal(c.Previous, c.Value) })
	chain.SortChanges(changes)
	return changes
}

// noteLaterValues notes for each transaction's change what the next change, or the
// node after the block, says that it left.
func (c *claim) noteLaterValues(later map[*chain.Change][]byte) {
	var next []byte
	if c.holdsAfter {
		next = c.after
	}
	for _, change := range slices.Backward(c.changes) {
		switch {
		case change.Phase == chain.Transaction:
			if next != nil {
				later[change] = next
			}
			next = append([]byte{}, change.Previous...)
		case c.Field == chain.Balance && next != nil:
			next = shifted(next, change.Value, change.Previous)
		default:
			next = nil
		}
	}
}

// correctStep makes each change begin where its key stands. A transaction takes
// the later values for its balances only if they account for all its ether: they
// may as well hold what the chain paid in between.
func (a *Audit) correctStep(step []chain.Change, current map[source.Key][]byte, later map[*chain.Change][]byte) {
	var gained uint256.Int
	for i := range step {
		change := &step[i]
		if value, wrong := current[source.KeyOf(change)]; wrong {
			if change.Phase != chain.Transaction && change.Field == chain.Balance {
				change.Value = shifted(value, change.Previous, change.Value) // a withdrawal keeps its amount
			}
			change.Previous = value
		}
		if change.Field == chain.Balance {
			value, known := later[change]
			if !known {
				value = change.Value
			}
			gained.SetBytes(shifted(gained.Bytes(), change.Previous, value))
		}
	}
	addsUp := step[0].Phase == chain.Transaction && gained.Add(&gained, a.burnt(step[0].TxIndex)).IsZero()
	for i := range step {
		change := &step[i]
		if value, known := later[change]; known && (addsUp || change.Field != chain.Balance) {
			change.Value, change.Destroyed = value, change.Destroyed && len(value) == 0
		}
		if key := source.KeyOf(change); current[key] != nil {
			current[key] = append([]byte{}, change.Value...)
		}
	}
}

// shifted returns balance + to - from, modulo 2^256.
func shifted(balance, from, to []byte) []byte {
	var sum, term uint256.Int
	sum.SetBytes(balance).Add(&sum, term.SetBytes(to))
	return sum.Sub(&sum, term.SetBytes(from)).Bytes()
}

// burnt returns the ether that Ethereum's rules destroy in a transaction.
func (a *Audit) burnt(tx uint32) *uint256.Int {
	burnt := new(uint256.Int)
	paid, err := query.ParseOutcome(&a.block.Receipts[tx])
	if err == nil && a.block.BaseFee != nil {
		burnt.Mul(&paid.GasUsed.Int, &a.block.BaseFee.Int)
	}
	return burnt.Add(burnt, paid.BlobFee())
}
