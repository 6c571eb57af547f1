package cluster

import (
	"context"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
)

// debt is what a journal has and the stream lacks.
type debt struct {
	// reset says that the stream's own blocks are of a chain that was given up.
	reset bool
	items []item // parents first
	// above is the number from which the stream's head should follow the blocks.
	above uint64
}

// item is a block with its changes, or only its changes.
type item struct {
	chain.Header
	whole bool
}

// reckon returns the debt for the blocks from floor up, or nil if there is none.
func (m *Member) reckon(s *survey, floor uint64) (*debt, error) {
	j, owed, whole := m.cfg.Journal, &debt{}, map[chain.Ref]bool{}
	if s.pointers.Head != nil {
		owed.above = s.pointers.Head.Number + 1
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
				owed.items, whole[header.Ref] = append(owed.items, item{header, true}), true
			} else if h.changes == 0 {
				if c, err := m.ownChanges(header.Ref); err != nil {
					return nil, err
				} else if c != nil && !c.Missing {
					owed.items = append(owed.items, item{header, false})
				}
			}
		}
	}
	if len(owed.items) == 0 {
		return nil, nil
	}
	return owed, nil
}

// ownChanges returns the journal's changes for a block, or nil if there are none to pass on.
func (m *Member) ownChanges(ref chain.Ref) (*entryDerived, error) {
	encoded, err := m.cfg.Journal.EncodedDerived(ref)
	if encoded == nil || ref.Number == 0 { // every journal gives genesis its own
		return nil, err
	}
	changes, err := record.DecodeDerived(encoded)
	if err != nil {
		return nil, m.cfg.Journal.Damaged(err)
	}
	return &entryDerived{ref, changes.Missing(), encoded}, nil
}

// restore pays a debt. Nothing else writes the journal meanwhile.
func (l *leader) restore(ctx context.Context, owed *debt) error {
	j := l.cfg.Journal
	v := j.View()
	l.cfg.Log.Info("putting back what the cluster's stream lacks", "blocks", len(owed.items), "from", owed.items[0].Number)
	// Moving the head lifts the marks of missing changes, so they come last.
	last := &entry{Head: &v.Head.Ref, Safe: v.Safe, Finalized: v.Finalized, Source: v.Source, Oldest: v.Oldest.Number}
	e, size := &entry{Reset: owed.reset, Restoring: true, Source: v.Source}, 0
	for i, it := range owed.items {
		if it.whole {
			encoded, err := j.EncodedBlock(it.Ref)
			if err != nil {
				return err
			}
			e.Blocks, size = append(e.Blocks, entryBlock{it.Header, encoded}), size+len(encoded)
			if h, _ := j.Canonical(it.Number); h == it.Header && it.Number >= owed.above {
				e.Head = &it.Ref
			}
		}
		switch c, err := l.ownChanges(it.Ref); {
		case err != nil:
			return err
		case c != nil && c.Missing:
			last.Derived = append(last.Derived, *c)
		case c != nil:
			e.Derived, size = append(e.Derived, *c), size+len(c.Encoded)
		}
		if size >= maxPart/2 || len(e.Blocks) >= batchBlocks || i == len(owed.items)-1 {
			if err := l.append(ctx, e); err != nil {
				return err
			}
			e, size = &entry{Restoring: true, Source: v.Source}, 0
		}
	}
	return l.append(ctx, last)
}
