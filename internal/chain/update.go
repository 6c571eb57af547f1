package chain

// Update is one atomic change to a journal. Every part is optional, and the
// parts take effect in the order of the fields.
type Update struct {
	// Reset forgets every block first: the upstream's chain no longer meets ours.
	Reset bool
	// Blocks are added to the tree, parents first. Each one's parent must be
	// known, except in an empty journal, which starts at the first of them.
	// Adding a known block changes nothing.
	Blocks []*Block
	// Encoded is nil, or has the record of each of Blocks, which spares encoding it again.
	Encoded [][]byte
	// Head makes that block and its ancestors the canonical chain. An empty
	// journal needs it together with its first Blocks.
	Head *Ref
	// Safe and Finalized move those pointers. One that is neither canonical nor
	// older than the journal is ignored.
	Safe, Finalized *Ref
	// Derived adds derived data to blocks. Unknown blocks are ignored.
	Derived []BlockDerived
	// Source records where derived data comes from.
	Source *SourceInfo
	// EntryID says which entry of a cluster's NATS stream the update came from. The journal
	// keeps that of its last update, so any other writer clears it.
	EntryID []byte
}

// BlockDerived pairs a block with its derived data.
type BlockDerived struct {
	Block Ref
	// Either Derived or its record, Encoded, may be nil.
	Derived *Derived
	Encoded []byte
	// Replace overrules what the block has, so that a cluster's servers agree.
	Replace bool
}

// MissingDerived says that none of a block's derived data could be had.
func MissingDerived(block Ref) BlockDerived {
	return BlockDerived{Block: block, Derived: &Derived{Lacks: AllParts}}
}
