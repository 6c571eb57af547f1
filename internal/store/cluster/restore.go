package cluster

import (
	"context"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// unpublished is what a journal has and the stream lacks.
type unpublished struct {
	// reset says that the stream's own blocks are of a chain that was given up.
	reset  bool
	blocks []unpublishedBlock // parents first
	// above is the number from which the stream's head should follow the blocks.
	above uint64
}

// unpublishedBlock is a block with its derived data, or only that.
type unpublishedBlock struct {
	chain.Header
	whole bool
}

// findUnpublished returns what the stream lacks of the blocks from floor up, or nil if that is nothing.
func (m *Member) findUnpublished(s *streamIndex, floor uint64) (*unpublished, error) {
	j, lacking, whole := m.cfg.Journal, &unpublished{}, map[chain.Ref]bool{}
	if s.pointers.Head != nil {
		lacking.above = s.pointers.Head.Number + 1
	}
	v := j.View()
	for number := max(floor, v.Oldest.Number); !v.Empty; number++ {
		headers, err := j.Siblings(number)
		if err != nil {
			return nil, err
		}
		if len(headers) == 0 {
			break
		}
		for _, header := range headers {
			h := s.blocks[header.Ref]
			if h == nil || !s.follows(h) || whole[header.ParentRef()] {
				lacking.blocks, whole[header.Ref] = append(lacking.blocks, unpublishedBlock{header, true}), true
			} else if h.state != journal.Stored {
				if c, err := m.ownDerived(header.Ref); err != nil {
					return nil, err
				} else if c != nil && !c.Missing {
					lacking.blocks = append(lacking.blocks, unpublishedBlock{header, false})
				}
			}
		}
	}
	if len(lacking.blocks) == 0 {
		return nil, nil
	}
	return lacking, nil
}

// ownDerived returns the journal's derived data for a block, or nil if there is none to pass on.
func (m *Member) ownDerived(ref chain.Ref) (*entryDerived, error) {
	encoded, err := m.cfg.Journal.EncodedDerived(ref)
	if encoded == nil || ref.Number == 0 { // every journal gives genesis its own
		return nil, err
	}
	lacks, err := record.DerivedLacks(encoded)
	if err != nil {
		return nil, m.cfg.Journal.Damaged(err)
	}
	return &entryDerived{ref, journal.StateOf(lacks) == journal.Missing, encoded}, nil
}

// restoreBytes ends an entry, counted as a reader decodes it. That is usually about one part.
const restoreBytes = 4 * maxPart

// restore publishes what the stream lacks. Nothing else writes the journal meanwhile.
func (l *leader) restore(ctx context.Context, lacking *unpublished) error {
	j := l.cfg.Journal
	v := j.View()
	l.cfg.Log.Info("putting back what the cluster's stream lacks", "blocks", len(lacking.blocks), "from", lacking.blocks[0].Number)
	// Moving the head makes missing data pending again, so that comes last.
	last := &entry{Head: &v.Head.Ref, Safe: v.Safe, Finalized: v.Finalized, Source: v.Source, Oldest: v.Oldest.Number}
	e, size := &entry{Reset: lacking.reset, Restoring: true, Source: v.Source}, 0
	for i, it := range lacking.blocks {
		if it.whole {
			encoded, err := j.EncodedBlock(it.Ref)
			if err != nil {
				return err
			}
			e.Blocks, size = append(e.Blocks, entryBlock{it.Header, encoded}), size+record.Size(encoded)
			if canonical, _ := j.IsCanonical(it.Ref); canonical && it.Number >= lacking.above {
				e.Head = &it.Ref
			}
		}
		switch c, err := l.ownDerived(it.Ref); {
		case err != nil:
			return err
		case c != nil && c.Missing:
			last.Derived = append(last.Derived, *c)
		case c != nil:
			e.Derived, size = append(e.Derived, *c), size+record.Size(c.Encoded)
		}
		if size >= restoreBytes || len(e.Blocks) >= batchBlocks || i == len(lacking.blocks)-1 {
			if err := l.append(ctx, e); err != nil {
				return err
			}
			e, size = &entry{Restoring: true, Source: v.Source}, 0
		}
	}
	return l.append(ctx, last)
}
