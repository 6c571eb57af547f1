package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// rejoin brings together a stream and a journal that has no offset in it: a new
// journal, one that was used alone or was away too long, or any after NATS has
// lost something. The journal takes what it lacks. If it has more than the
// stream, that is returned, and the caller must lead to publish it.
func (m *Member) rejoin(ctx context.Context) (offset, *unpublished, error) {
	m.watch.suspend(errors.New("filling the journal from the cluster's stream"))
	s, err := m.stream.buildIndex(ctx)
	if err != nil {
		return offset{}, nil, err
	}
	lacking, err := m.mergeWhatIsLeft(ctx, s)
	if err != nil {
		return offset{}, nil, err
	}
	at := s.end.entryID
	if lacking != nil {
		at = entryID{} // until that is published, a restart must come this way again
	}
	return s.end, lacking, m.cfg.Journal.Apply(ctx, chain.Update{EntryID: at.encode()})
}

// mergeWhatIsLeft doesn't index again if the stream has been trimmed meanwhile:
// a long one would be trimmed each time.
func (m *Member) mergeWhatIsLeft(ctx context.Context, s *streamIndex) (*unpublished, error) {
	for {
		lacking, err := m.merge(ctx, s)
		if !errors.Is(err, errTrimmed) {
			return lacking, err
		}
		if state, failure := m.stream.state(ctx); failure != nil || !s.forget(state.FirstSeq) {
			return nil, err
		}
	}
}

func (m *Member) merge(ctx context.Context, s *streamIndex) (*unpublished, error) {
	v, canon := m.cfg.Journal.View(), s.chain()
	switch {
	case len(canon) == 0:
		return m.findUnpublished(&streamIndex{}, 0)
	case v.Empty:
		return nil, m.fill(ctx, s, canon, replaceAll)
	}
	connected, err := m.connects(canon)
	if err != nil {
		return nil, err
	}
	// From floor up, the stream should have every block of every branch.
	floor, head := max(canon[0].Number, s.pointers.Oldest), canon[len(canon)-1]
	s.pointers.Oldest = floor // a full stream may have dropped the derived data of blocks that its leader still has
	usedAlone := len(v.EntryID) == 0
	mode := addBlocksAndPointers
	switch {
	case !connected && m.isLater(v, canon) && !m.hasHealthyLeader(ctx):
		lacking, err := m.findUnpublished(&streamIndex{}, 0)
		if err == nil {
			lacking.reset = true
		}
		return lacking, err
	// A journal can't grow backwards, and cursors from the other servers must work here.
	case !connected, usedAlone && floor < v.Oldest.Number:
		m.cfg.Log.Warn("the journal can't be joined to the cluster's stream: starting afresh from the stream, which ends all subscriptions",
			"from", canon[0].Number, "head", head.String())
		return nil, m.fill(ctx, s, canon, replaceAll)
	case s.blocks[v.Head.Ref] == nil && v.Head.Number >= floor && v.Head.Time >= head.Time:
		mode = addBlocksOnly
	}
	if err := m.fill(ctx, s, canon, mode); err != nil {
		return nil, err
	}
	return m.findUnpublished(s, floor)
}

// isLater reports whether the journal's chain ends later than the stream's. One that can't be read doesn't.
func (m *Member) isLater(v *journal.View, canon []*indexedBlock) bool {
	ours, err := journal.HeadTime(v.Oldest.Number, v.Head.Number, m.cfg.Journal.Canonical)
	theirs, _ := journal.HeadTime(0, uint64(len(canon)-1), func(i uint64) (chain.Header, error) { return canon[i].Header, nil })
	return err == nil && ours > theirs
}

// connects reports whether the stream's chain can be added to the journal's tree.
func (m *Member) connects(canon []*indexedBlock) (bool, error) {
	for _, h := range slices.Backward(canon) {
		if known, err := m.cfg.Journal.CanExtend(h.Ref); known || err != nil {
			return known, err
		}
	}
	return m.cfg.Journal.CanExtend(canon[0].ParentRef())
}

// hasHealthyLeader reports whether a leader vouches that the stream has the upstream's head.
func (m *Member) hasHealthyLeader(ctx context.Context) bool {
	for range lease / tick {
		if b, ok := m.watch.latest(); ok && b.NotReady == "" && !b.Resigned && m.stream.verify(ctx, b.At) == nil {
			return true
		}
		if retry.Sleep(ctx, tick) != nil {
			break
		}
	}
	return false
}
