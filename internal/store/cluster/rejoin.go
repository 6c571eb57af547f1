package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// rejoin brings together a stream and a journal that has no place in it: a new
// journal, one that was used alone or was away too long, or any after NATS has
// lost something. The journal takes what it lacks. If it has more than the
// stream, that debt is returned, and the caller must lead to pay it.
func (m *Member) rejoin(ctx context.Context) (place, *debt, error) {
	m.pulse.suspend(errors.New("filling the journal from the cluster's stream"))
	s, err := m.stream.survey(ctx)
	if err != nil {
		return place{}, nil, err
	}
	owed, err := m.mergeWhatIsLeft(ctx, s)
	if err != nil {
		return place{}, nil, err
	}
	at := s.end.mark
	if owed != nil {
		at = mark{} // until the debt is paid, a restart must come this way again
	}
	return s.end, owed, m.cfg.Journal.Apply(ctx, chain.Update{Mark: at.encode()})
}

// mergeWhatIsLeft doesn't survey again if the stream has been trimmed meanwhile:
// a long one would be trimmed during every survey.
func (m *Member) mergeWhatIsLeft(ctx context.Context, s *survey) (*debt, error) {
	for {
		owed, err := m.merge(ctx, s)
		if !errors.Is(err, errGone) {
			return owed, err
		}
		if state, failure := m.stream.state(ctx); failure != nil || !s.forget(state.FirstSeq) {
			return nil, err
		}
	}
}

func (m *Member) merge(ctx context.Context, s *survey) (*debt, error) {
	v, canon := m.cfg.Journal.View(), s.chain()
	switch {
	case len(canon) == 0:
		return m.reckon(&survey{}, 0)
	case v.Empty:
		return nil, m.fill(ctx, s, canon, afresh)
	}
	met, err := m.meets(canon)
	if err != nil {
		return nil, err
	}
	// From floor up, the stream should have every block of every branch.
	floor, head := max(canon[0].Number, s.pointers.Oldest), canon[len(canon)-1]
	usedAlone := len(v.Mark) == 0
	how := merging
	switch {
	case !met && v.Head.Time > head.Time && !m.wellLed(ctx):
		owed, err := m.reckon(&survey{}, 0)
		if err == nil {
			owed.reset = true
		}
		return owed, err
	// A journal can't grow backwards, and cursors from the other servers must work here.
	case !met, usedAlone && floor < v.Oldest.Number:
		m.cfg.Log.Warn("the journal can't be joined to the cluster's stream: starting afresh from the stream, which ends all subscriptions",
			"from", canon[0].Number, "head", head.String())
		return nil, m.fill(ctx, s, canon, afresh)
	case s.blocks[v.Head.Ref] == nil && v.Head.Number >= floor && v.Head.Time >= head.Time:
		how = ahead
	}
	if err := m.fill(ctx, s, canon, how); err != nil {
		return nil, err
	}
	return m.reckon(s, floor)
}

// meets reports whether the stream's chain can be added to the journal's tree.
func (m *Member) meets(canon []*holding) (bool, error) {
	for _, h := range slices.Backward(canon) {
		if known, err := m.knows(h.Ref); known || err != nil {
			return known, err
		}
	}
	return m.knows(canon[0].ParentRef())
}

// knows reports whether the journal can take a child of that block.
func (m *Member) knows(ref chain.Ref) (bool, error) {
	if v := m.cfg.Journal.View(); v.Empty || ref == v.Base() {
		return !v.Empty, nil
	}
	_, err := m.cfg.Journal.Header(ref)
	if errors.Is(err, journal.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// wellLed reports whether a leader vouches that the stream has the upstream's head.
func (m *Member) wellLed(ctx context.Context) bool {
	for range lease / tick {
		if b, ok := m.pulse.latest(); ok && b.Trouble == "" && !b.Resigned && m.stream.verify(ctx, b.At) == nil {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(tick):
		}
	}
	return false
}
