package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
)

// copy applies the entries after p. It returns the stream's end once it has
// applied them all and no leader is heard any more.
func (m *Member) copy(ctx context.Context, p offset) (offset, error) {
	r, err := m.stream.read(ctx, p.through)
	if err != nil {
		return p, err
	}
	defer r.close()
	for unheard := 0; ; {
		p.through = r.seq
		m.watch.reach(p)
		f, err := r.step(ctx)
		if err == nil && f != nil {
			err = m.apply(ctx, p.entryID, f)
			p.entryID = f.at
		}
		if err != nil {
			return p, err
		}
		if r.idle == 0 {
			unheard = 0
			continue
		}
		last, alive := m.watch.latest()
		switch {
		case !alive || last.At.Term == p.Term && p.covers(last.At):
			unheard = 0
		case unheard >= int(2*heartbeatEvery/tick) && m.watch.onTime():
			return p, errStalled
		default:
			unheard++
		}
		if alive && last.NotReady == "" && last.At == p.entryID && m.cfg.Journal.View().Empty && r.idle%int(lease/tick) == 1 {
			_ = m.client.conn.Publish(m.client.subject("restore"), []byte{format}) // it is asked again
		}
		if m.watch.wait() >= m.claimAfter(p, last) {
			return m.confirmEnd(ctx, p)
		}
	}
}

// claimAfter returns the silence after which this server claims the stream.
func (m *Member) claimAfter(p offset, last heartbeat) time.Duration {
	wait := lease
	if p.Seq == 0 || p.Term == m.term || last.Resigned && last.At.Term == p.Term {
		wait = 0
	}
	// One that has blocks should be the one to fill an empty stream.
	if m.cfg.Journal.View().Empty || m.resigned && p.Term == m.term {
		wait += claimDelay
	}
	return wait
}

// confirmEnd makes sure that p is the stream's end.
func (m *Member) confirmEnd(ctx context.Context, p offset) (_ offset, err error) {
	var more bool
	if p.through, more, err = m.stream.end(ctx, p.through); more {
		err = errOvertaken
	}
	if err == nil && p.Seq > 0 {
		err = m.stream.verify(ctx, p.entryID)
	}
	return p, err
}

// apply applies the entry that should follow the one at prev.
func (m *Member) apply(ctx context.Context, prev entryID, f *storedEntry) error {
	if f.Prev != prev {
		return fmt.Errorf("%w: message %d does not follow %d", errDiverged, f.first, prev.Seq)
	}
	u, err := m.update(&f.entry)
	if err == nil {
		u.EntryID = f.at.encode()
		err = m.cfg.Journal.Apply(ctx, u)
	}
	if err != nil && ctx.Err() == nil && m.cfg.Journal.Health() == nil {
		return fmt.Errorf("%w: message %d: %w", errDiverged, f.first, err)
	}
	return err
}

// update opens an entry.
func (m *Member) update(e *entry) (u chain.Update, err error) {
	u.Reset = e.Reset
	for _, b := range e.Blocks {
		block, err := b.decode()
		if err != nil {
			return u, err
		}
		u.Blocks, u.Encoded = append(u.Blocks, block), append(u.Encoded, b.Encoded)
	}
	for _, c := range e.Derived {
		u.Derived = append(u.Derived, c.forJournal())
	}
	return u, m.setPointers(&u, e)
}

// setPointers gives u the entry's pointers and source.
func (m *Member) setPointers(u *chain.Update, e *entry) error {
	if e.Source.Name != "" {
		u.Source = &e.Source
	}
	j := m.cfg.Journal
	v := j.View()
	if e.Head == nil {
		return nil
	}
	if u.Reset || v.Empty {
		u.Head, u.Safe, u.Finalized = e.Head, e.Safe, e.Finalized
		return nil
	}
	// As with a node, a head that we have passed is no re-org: its writer lags.
	if canonical, err := j.IsCanonical(*e.Head); err != nil {
		return err
	} else if !canonical || *e.Head == v.Head.Ref {
		u.Head, u.Safe, u.Finalized = e.Head, e.Safe, e.Finalized
	}
	if v.Ready+1 >= e.Oldest || e.Source.Name == "" || e.Source.Name == chain.SourceOff {
		return nil
	}
	// Subscribers would wait forever at a block that the leader no longer has.
	pending, err := j.Pending(int(min(e.Oldest-v.Ready, 1<<16)))
	for _, ref := range pending {
		if ref.Number < e.Oldest {
			u.Derived = append(u.Derived, chain.MissingDerived(ref))
		}
	}
	return err
}
