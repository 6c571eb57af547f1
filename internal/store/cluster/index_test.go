package cluster

import (
	"testing"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
)

// A server that joins later takes each block's data from the entry that the index names.
func TestTheIndexNamesTheEntryThatAddedABlocksTransfers(t *testing.T) {
	block := chain.Header{Ref: chain.Ref{Number: 1}}
	index := &streamIndex{blocks: map[chain.Ref]*indexedBlock{}}
	index.add(&storedEntry{entry: entry{Blocks: []entryBlock{{Header: block}}}})
	for seq, step := range []struct {
		lacks chain.Parts
		want  uint64
	}{{chain.EtherTransfers, 0}, {chain.Preimages, 0}, {0, 2}, {0, 2}} {
		derived := entryDerived{Block: block.Ref, Encoded: record.EncodeDerived(&chain.Derived{Lacks: step.lacks})}
		if index.add(&storedEntry{first: uint64(seq), entry: entry{Derived: []entryDerived{derived}}}); index.blocks[block.Ref].derivedSeq != step.want {
			t.Errorf("after entry %d it names %d, want %d", seq, index.blocks[block.Ref].derivedSeq, step.want)
		}
	}
}
