// Package streams says what a stream is, and holds what all streams share: the
// input rules for filters, the options for resuming, and the keys by which filters
// are indexed. Each stream is a package below it that implements Definition. None
// of them knows of positions, sockets or the disk.
package streams

import (
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/summary"
)

// Definition is all that there is to a stream whose items are of type T.
// Its methods may be called concurrently.
type Definition[T any] interface {
	// ParseFilter reads the Spec.Params parameters, which are null where the
	// client left them out. The nil filter selects every item.
	ParseFilter(p *Parser, params []*jx.Decoder) (Filter[T], error)
	// Items returns a block's items, in the order of their IDs. They are shared, and never modified.
	Items(b Block) ([]T, error)
	// ID says where an item stands in its block. Cursors store it, so it may not
	// depend on which other items this server has.
	ID(item *T, index int) chain.ItemID
	// Together reports whether two items, a before b, have one ID, and so share a notification.
	Together(a, b *T) bool
	// Keys yields what is true of an item. See Filter.Keys.
	Keys(item *T, yield func(Key))
	// Cost says about what it takes to match and to send an item, as that many bytes of JSON would.
	Cost(item *T) int
	// Encode returns the result of the notification that carries items: a JSON
	// object, to which the walk adds the fields of the subscriber's Form.
	Encode(items []*T, n Notification) []byte
}

// Filter selects some of a stream's items. It never changes, though the lists that it names do.
type Filter[T any] interface {
	// Match is told whether the walk is going back, which only a list cares about.
	Match(item *T, back bool) bool
	// Keys yields at least one key of each item that the filter matches. It isn't asked of one that names a list.
	Keys(yield func(Key))
}

// Selective is a Filter that can tell from a block's summary that it matches nothing there. A walk with any other reads every block.
type Selective interface {
	// MayMatch must be true if Match is for any of the block's items. It isn't asked of a filter that names a list.
	MayMatch(*summary.Block) bool
}

// VaryingNeeds is a Filter whose lists decide whether it needs some of its request's Needs.
type VaryingNeeds interface {
	// Unneeded returns those that it doesn't, for now.
	Unneeded() chain.Parts
}

// Spec is how a stream is named, and what it takes.
type Spec struct {
	// ID is stored in cursors and in HTTP filters, so it is never changed or used again.
	ID ID
	// Name is the stream's name in eth_subscribe.
	Name string
	// FilterMethod, if there is one, is a method of its own that makes an HTTP filter.
	FilterMethod string
	// PushedOnly says that it has no HTTP filter at all.
	PushedOnly bool
	// Params is how many parameters follow the name.
	Params int
	// Needs is the derived data that the items are made of. A stream that needs
	// any goes no further than that is ready, and stops at a block that lacks it.
	Needs chain.Parts
	// Uses is derived data that only some of the items, or some of their fields, are made of. The stream waits for
	// it unless the source is off, but a block that lacks it stops only the filters that add it to their Needs.
	Uses chain.Parts
	// SaysRemoved says that Encode writes "removed" itself.
	SaysRemoved bool
	// Refusals tell a client that this server's source never provides a part. They are optional.
	Refusals map[chain.Parts]string
}

// Waits reports whether the stream goes no further than derived data is ready.
func (s *Spec) Waits(source chain.SourceInfo) bool {
	return s.Needs != 0 || s.Uses != 0 && source.Name != chain.SourceOff
}

// ID is a stream's number.
type ID uint8

// Block is the block whose items are wanted.
type Block struct {
	chain.Ref
	// Journal has the block's receipts, for a stream that reads them.
	Journal BlockReader
	// Derived is set for a stream that needs or uses any.
	Derived *chain.Derived
	// Verbatim says that the items will only be encoded, and not as removals.
	Verbatim bool
}

// BlockReader reads stored blocks.
type BlockReader interface {
	Block(chain.Ref) (*chain.Block, error)
	RawBlock(chain.Ref) (*chain.RawBlock, error)
}

// Notification is what Encode needs beside the items.
type Notification struct {
	Block chain.Ref
	// Removed says that the block was abandoned.
	Removed bool
}

// ByIndex gives ID and Together to a Definition that embeds it. It suits a
// stream whose items every server has all of, each in a notification of its own.
type ByIndex[T any] struct{}

// ID names an item by its index.
func (ByIndex[T]) ID(_ *T, index int) chain.ItemID {
	return chain.ItemID{Step: chain.Step{Phase: chain.Transaction, TxIndex: uint32(index)}}
}

// Together reports false.
func (ByIndex[T]) Together(_, _ *T) bool { return false }
