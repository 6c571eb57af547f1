package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// streamIndex describes the whole stream: the journal that its entries would
// make, with the sequence of each record instead of the record.
type streamIndex struct {
	end    offset
	blocks map[chain.Ref]*indexedBlock
	// pointers is the last entry that had a head, without its records.
	pointers  entry
	restoring bool
}

// indexedBlock is what the stream has of one block.
type indexedBlock struct {
	chain.Header
	state journal.DerivedState
	// These are the first sequences of the entries that have the block and, once that is stored, its derived data.
	blockSeq, derivedSeq uint64
	// These are of the derived data.
	digest [sha256.Size]byte
	lacks  chain.Parts
}

// buildIndex reads the stream to its end. If a journal is being put back there, it
// waits for the rest of that, for as long as more keeps coming.
func (s *entryStream) buildIndex(ctx context.Context) (*streamIndex, error) {
	r, err := s.read(ctx, 0)
	if err != nil {
		return nil, err
	}
	defer r.close()
	found := &streamIndex{blocks: map[chain.Ref]*indexedBlock{}}
	goal, more, err := s.end(ctx, 0)
	for err == nil && (more && r.seq < goal || found.restoring && !r.silent()) {
		var f *storedEntry
		if f, err = r.step(ctx); f != nil {
			found.add(f)
		}
		if err == nil && r.idle > 0 && r.seq < goal {
			if _, more, err = s.end(ctx, r.seq); more && r.silent() {
				err = errStalled
			}
		}
	}
	found.end.through = max(goal, r.seq)
	return found, err
}

// add notes an entry, by the journal's rules for an update. Unlike a journal, the index takes a block without its parent.
func (s *streamIndex) add(f *storedEntry) {
	s.end.entryID, s.restoring = f.at, f.Restoring
	if f.Reset {
		clear(s.blocks)
		s.pointers = entry{}
	}
	for _, b := range f.Blocks {
		if h := s.blocks[b.Header.Ref]; h == nil || !s.follows(h) {
			s.blocks[b.Header.Ref] = &indexedBlock{Header: b.Header, blockSeq: f.first}
		}
	}
	if f.Source.Name != "" {
		s.pointers.Source = f.Source
	}
	if f.Head != nil {
		s.moveHead(*f.Head)
		s.pointers = entry{Head: f.Head, Safe: f.Safe, Finalized: f.Finalized, Oldest: f.Oldest, Source: s.pointers.Source}
	}
	for _, c := range f.Derived {
		lacks, _ := record.DerivedLacks(c.Encoded) // damage shows when a journal takes it
		if h := s.blocks[c.Block]; h != nil && (h.state.Takes(c.state()) || journal.AddsTransfers(h.lacks, lacks)) {
			if h.state = c.state(); h.state == journal.Stored {
				h.derivedSeq, h.digest, h.lacks = f.first, sha256.Sum256(c.Encoded), lacks
			}
		}
	}
}

func (s *streamIndex) moveHead(to chain.Ref) {
	joining, _, _ := journal.Joining(*cmp.Or(s.pointers.Head, new(chain.Ref)), to, s.header) // header fails in no other way
	for _, header := range joining {
		h := s.blocks[header.Ref]
		h.state = h.state.Joined()
	}
}

func (s *streamIndex) header(ref chain.Ref) (chain.Header, error) {
	if h := s.blocks[ref]; h != nil {
		return h.Header, nil
	}
	return chain.Header{}, journal.ErrNotFound
}

// forget drops the blocks of the entries before first, and reports whether there were any.
func (s *streamIndex) forget(first uint64) bool {
	had := len(s.blocks)
	maps.DeleteFunc(s.blocks, func(_ chain.Ref, h *indexedBlock) bool { return h.blockSeq < first })
	return len(s.blocks) < had
}

func (s *streamIndex) parent(h *indexedBlock) *indexedBlock { return s.blocks[h.ParentRef()] }

// follows reports whether a block comes after its parent, as a journal needs it
// to. It doesn't if the parent was lost, and has been put back.
func (s *streamIndex) follows(h *indexedBlock) bool {
	parent := s.parent(h)
	return parent == nil || parent.blockSeq <= h.blockSeq
}

// chain returns as much of the canonical chain as can be read in order, up to
// the head. It is empty if the stream lacks the head's block.
func (s *streamIndex) chain() (blocks []*indexedBlock) {
	if s.pointers.Head == nil {
		return nil
	}
	for h := s.blocks[*s.pointers.Head]; h != nil; h = s.parent(h) {
		if blocks = append(blocks, h); !s.follows(h) {
			break
		}
	}
	slices.Reverse(blocks)
	return blocks
}
