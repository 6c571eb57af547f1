package cluster

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/ethpush/ethpush/internal/chain"
)

// survey is an index of the whole stream: the journal that its entries would
// make, with the place of each record instead of the record.
type survey struct {
	end    place
	blocks map[chain.Ref]*holding
	// pointers is the last entry that had a head, without its records.
	pointers  entry
	restoring bool
}

// holding is what the stream has of one block.
type holding struct {
	chain.Header
	// block and changes are the first sequences of the entries that have them.
	// changes is zero while they are pending or missing.
	block, changes uint64
	digest         [sha256.Size]byte
	missing        bool
}

// survey reads the stream to its end. If a journal is being put back there, it
// waits for the rest of that, for as long as more keeps coming.
func (s *stream) survey(ctx context.Context) (*survey, error) {
	r, err := s.read(ctx, 0)
	if err != nil {
		return nil, err
	}
	defer r.close()
	found := &survey{blocks: map[chain.Ref]*holding{}}
	goal, more, err := s.end(ctx, 0)
	for err == nil && (more && r.seq < goal || found.restoring && !r.silent()) {
		var f *filed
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

// add does to the index what journal.Apply does to a journal.
func (s *survey) add(f *filed) {
	s.end.mark, s.restoring = f.at, f.Restoring
	if f.Reset {
		clear(s.blocks)
		s.pointers = entry{}
	}
	for _, b := range f.Blocks {
		if h := s.blocks[b.Header.Ref]; h == nil || !s.follows(h) {
			s.blocks[b.Header.Ref] = &holding{Header: b.Header, block: f.first}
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
		if h := s.blocks[c.Block]; h != nil && h.changes == 0 {
			if h.missing = c.Missing; !c.Missing {
				h.changes, h.digest = f.first, sha256.Sum256(c.Encoded)
			}
		}
	}
}

// moveHead makes missing changes pending again where a block joins the chain.
func (s *survey) moveHead(head chain.Ref) {
	var left *holding
	if s.pointers.Head != nil {
		left = s.blocks[*s.pointers.Head]
	}
	for joined := s.blocks[head]; joined != nil && joined != left; {
		if left != nil && left.Number >= joined.Number {
			left = s.parent(left)
		} else {
			joined.missing, joined = false, s.parent(joined)
		}
	}
}

// forget drops the blocks of the entries before first, and reports whether there were any.
func (s *survey) forget(first uint64) bool {
	had := len(s.blocks)
	maps.DeleteFunc(s.blocks, func(_ chain.Ref, h *holding) bool { return h.block < first })
	return len(s.blocks) < had
}

func (s *survey) parent(h *holding) *holding { return s.blocks[h.ParentRef()] }

// follows reports whether a block comes after its parent, as a journal needs it
// to. It doesn't if the parent was lost, and has been put back.
func (s *survey) follows(h *holding) bool {
	parent := s.parent(h)
	return parent == nil || parent.block <= h.block
}

// chain returns as much of the canonical chain as can be read in order, up to
// the head. It is empty if the stream lacks the head's block.
func (s *survey) chain() (blocks []*holding) {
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
