package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// fillMode is what becomes of the journal's own blocks and pointers in a fill.
type fillMode int

const (
	replaceAll           fillMode = iota // both are forgotten
	addBlocksAndPointers                 // it keeps its blocks, and takes the stream's pointers
	addBlocksOnly                        // it keeps both
)

// A fill syncs the disk once for this many blocks, or bytes once they are decoded.
const (
	batchBlocks = 256
	batchBytes  = 16 << 20
)

var errTrimmed = errors.New("an entry left the stream while that was being read")

// filler copies what an index lists into the journal. The head only ever moves
// along the final chain, so that no subscriber lives through old re-orgs again.
type filler struct {
	*Member
	index *streamIndex
	canon []*indexedBlock
	mode  fillMode

	batch    chain.Update
	batched  map[chain.Ref]bool
	size     int
	replaced int
}

func (m *Member) fill(ctx context.Context, s *streamIndex, canon []*indexedBlock, mode fillMode) error {
	f := &filler{Member: m, index: s, canon: canon, mode: mode, batched: map[chain.Ref]bool{}}
	f.batch.Reset = mode == replaceAll
	wanted, err := f.plan()
	if err == nil && len(wanted) > 0 {
		m.cfg.Log.Info("filling the journal from the cluster's stream", "entries", len(wanted), "head", s.pointers.Head.String())
		err = f.read(ctx, wanted)
	}
	if err == nil {
		err = f.flush(ctx)
	}
	if err != nil {
		return err
	}
	if f.replaced > 0 {
		m.cfg.Log.Warn("the cluster has other account changes than this server had worked out: taking the cluster's", "blocks", f.replaced)
	}
	// Moving the head makes missing data pending again, so that comes last.
	for ref, h := range s.blocks {
		if h.state == journal.Missing {
			f.batch.Derived = append(f.batch.Derived, chain.MissingDerived(ref))
		}
	}
	if mode != addBlocksOnly {
		if err := m.setPointers(&f.batch, &s.pointers); err != nil {
			return err
		}
	}
	f.batch.EntryID = entryID{}.encode()
	return m.cfg.Journal.Apply(ctx, f.batch)
}

// plan returns the first sequences of the entries that have something new, in order.
func (f *filler) plan() ([]uint64, error) {
	wanted := map[uint64]bool{}
	oldest := f.cfg.Journal.View().Oldest.Number
	for ref, h := range f.index.blocks {
		known, same := false, false
		if f.mode != replaceAll {
			if ref.Number < oldest {
				continue
			}
			own, err := f.cfg.Journal.EncodedDerived(ref)
			if err == nil {
				known, err = f.cfg.Journal.CanExtend(ref)
			}
			if err != nil {
				return nil, err
			}
			same = sha256.Sum256(own) == h.digest
		}
		if !known {
			wanted[h.blockSeq] = true
		}
		if !same && h.state == journal.Stored {
			wanted[h.derivedSeq] = true
		}
	}
	return slices.Sorted(maps.Keys(wanted)), nil
}

func (f *filler) read(ctx context.Context, wanted []uint64) error {
	r, err := f.stream.read(ctx, wanted[0]-1)
	if err != nil {
		return err
	}
	defer r.close()
	for len(wanted) > 0 {
		e, err := r.step(ctx)
		switch {
		case err != nil:
			return err
		case r.silent():
			return errStalled
		case e == nil || e.first < wanted[0]:
			continue
		case e.first > wanted[0]:
			return errTrimmed
		}
		wanted = wanted[1:]
		if err := errors.Join(f.addBlocks(e), f.addDerived(e)); err != nil {
			return err
		}
		if len(f.batch.Blocks) >= batchBlocks || f.size >= batchBytes {
			if err := f.flush(ctx); err != nil {
				return err
			}
		}
	}
	// Had the stream been replaced meanwhile, the same sequences would have been other entries.
	return f.stream.verify(ctx, f.index.end.entryID)
}

// has reports whether the journal will know a block once the batch is applied.
func (f *filler) has(ref chain.Ref) (bool, error) {
	if f.batch.Reset || f.batched[ref] {
		return f.batched[ref] || ref == f.canon[0].ParentRef(), nil
	}
	return f.cfg.Journal.CanExtend(ref)
}

// addBlocks leaves out a branch whose fork is gone.
func (f *filler) addBlocks(e *storedEntry) error {
	for _, b := range e.Blocks {
		ref := b.Header.Ref
		if h := f.index.blocks[ref]; h == nil || h.blockSeq != e.first {
			continue
		}
		known, err := f.has(ref)
		if err != nil {
			return err
		}
		fits, err := f.has(b.Header.ParentRef())
		if err != nil {
			return err
		}
		if known || !fits {
			continue
		}
		block, err := b.decode()
		if err != nil {
			return err
		}
		f.batch.Blocks, f.batch.Encoded = append(f.batch.Blocks, block), append(f.batch.Encoded, b.Encoded)
		f.batched[ref], f.size = true, f.size+record.Size(b.Encoded)
		i := ref.Number - f.canon[0].Number
		onChain := i < uint64(len(f.canon)) && f.canon[i].Ref == ref
		higher := f.batch.Reset || ref.Number >= f.cfg.Journal.View().Head.Number
		if f.mode != addBlocksOnly && onChain && higher || f.batch.Reset && f.batch.Head == nil {
			f.batch.Head = &ref
		}
	}
	return nil
}

func (f *filler) addDerived(e *storedEntry) error {
	for _, c := range e.Derived {
		if h := f.index.blocks[c.Block]; h == nil || h.derivedSeq != e.first {
			continue
		}
		derived := c.forJournal()
		if f.mode != replaceAll {
			own, err := f.cfg.Journal.EncodedDerived(c.Block)
			if err != nil {
				return err
			}
			if derived.Replace = own != nil && !slices.Equal(own, c.Encoded); derived.Replace {
				f.replaced++
			}
		}
		f.batch.Derived, f.size = append(f.batch.Derived, derived), f.size+record.Size(c.Encoded)
	}
	return nil
}

func (f *filler) flush(ctx context.Context) error {
	if f.batch.Reset && len(f.batch.Blocks) == 0 {
		f.batch.Derived, f.size = nil, 0 // they are of blocks that were left out
		return nil
	}
	if f.mode != addBlocksOnly && f.index.pointers.Source.Name != "" {
		f.batch.Source = &f.index.pointers.Source
	}
	f.batch.EntryID = entryID{}.encode()
	err := f.cfg.Journal.Apply(ctx, f.batch)
	f.batch, f.size = chain.Update{}, 0
	clear(f.batched)
	return err
}
