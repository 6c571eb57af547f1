// Package chain holds the plain data that the other packages pass around:
// blocks, their derived data, and positions among them. Values are never
// modified once they have been handed on. It imports no other internal package.
package chain

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"
)

// Ref names a block.
type Ref struct {
	Number uint64
	Hash   common.Hash
}

func (r Ref) String() string { return fmt.Sprintf("%d (%s)", r.Number, r.Hash.TerminalString()) }

// Header is a block's place in the tree.
type Header struct {
	Ref
	Parent common.Hash
	Time   uint64
}

// ParentRef names the block's parent. Genesis has none.
func (h Header) ParentRef() Ref { return Ref{Number: h.Number - 1, Hash: h.Parent} }

// Skipped reports whether h is no block, but a height that the chain has skipped, as Filecoin's null
// rounds are. It has the hash of the last block below it, so that every parent is one
// number lower and yet has its true hash. It has no JSON, no receipts and no changes.
func (h Header) Skipped() bool { return h.Hash == h.Parent }

// Block is what is known of a block before its derived data is worked out.
type Block struct {
	Header
	// HeaderJSON is the object that a newHeads subscription sends.
	HeaderJSON []byte
	// Receipts are in the order of the block's transactions.
	Receipts []Receipt
}

// RawBlock is a block whose receipts are only the node's JSON. It takes less than half as long to read.
type RawBlock struct {
	Header
	HeaderJSON []byte
	Receipts   [][]byte
}

// Raw returns the JSON of b.
func (b *Block) Raw() *RawBlock {
	raw := &RawBlock{Header: b.Header, HeaderJSON: b.HeaderJSON, Receipts: make([][]byte, len(b.Receipts))}
	for i := range b.Receipts {
		raw.Receipts[i] = b.Receipts[i].JSON
	}
	return raw
}
