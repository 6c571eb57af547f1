package journal

import (
	"errors"

	"github.com/ethpush/ethpush/internal/chain"
)

// This file has the rules of an update that hold however the tree is kept. The
// cluster follows them too, when it indexes updates without applying them.

// DerivedState is how far a block's derived data has got.
type DerivedState uint8

// The states.
const (
	Pending DerivedState = iota
	Missing              // it could not be had
	Stored
)

// StateOf returns the state of a block whose derived data lacks those parts.
func StateOf(lacks chain.Parts) DerivedState {
	if lacks.Overlaps(chain.AccountChanges) {
		return Missing
	}
	return Stored
}

// Takes reports whether a block takes derived data that is in the state offered.
// Stored data stays, since a removal must undo exactly what was sent. Of missing data nothing was.
func (s DerivedState) Takes(offered DerivedState) bool { return offered > s }

// AddsTransfers reports whether stored data that lacks some parts gives way to data that is offered: it does
// to the same with its ether transfers, of which none was sent. The writer must keep the changes as they are.
func AddsTransfers(lacks, offeredLacks chain.Parts) bool {
	return lacks == offeredLacks|chain.EtherTransfers && lacks != offeredLacks
}

// Joined returns a block's state once it has joined the canonical chain. Nodes
// forget abandoned blocks, but this one is known again, so it gets another try.
func (s DerivedState) Joined() DerivedState {
	if s == Missing {
		return Pending
	}
	return s
}

// Joining returns the blocks that join the canonical chain when its head moves,
// newest first, and the parent of the last. That is where the branches part,
// unless header gave ErrNotFound for it first.
func Joining(from, to chain.Ref, header func(chain.Ref) (chain.Header, error)) (joining []chain.Header, fork chain.Ref, err error) {
	for fromKnown := true; to != from; {
		back := &to
		if fromKnown && from.Number > to.Number {
			back = &from
		}
		switch h, err := header(*back); {
		case err != nil && !errors.Is(err, ErrNotFound):
			return nil, chain.Ref{}, err
		case err != nil && back == &to:
			return joining, to, nil
		case err != nil:
			fromKnown = false
		case back == &from:
			from = h.ParentRef()
		default:
			joining, to = append(joining, h), h.ParentRef()
		}
	}
	return joining, to, nil
}
