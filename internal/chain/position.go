package chain

import (
	"cmp"
	"encoding/binary"

	"github.com/ethereum/go-ethereum/common"
)

// ItemID names one notification within a block, whatever else a server has of
// that block. A receipt has only a Step, and a transfer has its own use for the rest.
type ItemID struct {
	Step
	Address common.Address
	Field   Field
}

// Compare orders items as they are sent.
func (i ItemID) Compare(o ItemID) int {
	if c := i.Step.Compare(o.Step); c != 0 {
		return c
	}
	return cmp.Or(i.Address.Cmp(o.Address), cmp.Compare(i.Field, o.Field))
}

// Place is a cut through a block's items, just before or just after one of
// them. What lies before the cut has been taken. Walking back only shortens
// that prefix, so a place needs no direction.
type Place struct {
	Item  ItemID
	After bool
}

// BlockStart has taken nothing of its block, and BlockEnd all of it.
var (
	BlockStart = Place{}
	BlockEnd   = Place{Item: ItemID{Step: Step{Phase: 0xff}}, After: true}
)

// Taken reports whether item lies before the cut.
func (p Place) Taken(item ItemID) bool {
	c := item.Compare(p.Item)
	return c < 0 || c == 0 && p.After
}

// Position is where a subscriber stands in the block tree.
type Position struct {
	Block Ref
	Place Place
}

// EndOf returns the position that has taken all of block.
func EndOf(block Ref) Position { return Position{Block: block, Place: BlockEnd} }

// Future returns the end of whichever block comes to have that number. It is
// where a subscriber stands who asked to start beyond where its walk may go yet.
func Future(number uint64) Position { return EndOf(Ref{Number: number}) }

// FutureAt returns the start of the first block to have a timestamp of at least seconds, which isn't zero.
// The time is kept in the place's unused address. Releases that don't know that wait for the number instead, and so skip nothing.
func FutureAt(number, seconds uint64) Position {
	p := Future(number)
	binary.BigEndian.PutUint64(p.Place.Item.Address[:], seconds)
	return p
}

// FutureTime returns the time that a future position waits for, or zero if it waits for its number.
func (p Position) FutureTime() uint64 { return binary.BigEndian.Uint64(p.Place.Item.Address[:]) }

// IsFuture reports whether p has yet to be given its block.
func (p Position) IsFuture() bool { return p.Block.Hash == common.Hash{} }

// AtEnd reports whether p has taken all of its block.
func (p Position) AtEnd() bool { return p.Place.Item.Phase == BlockEnd.Item.Phase }
