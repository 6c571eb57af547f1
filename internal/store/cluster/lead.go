package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
)

const (
	// giveWayAfter is how long a leader that gets nowhere with its upstream keeps the lease.
	giveWayAfter = 10 * time.Second
	// trimEvery spaces out trimming, which reads some twenty messages.
	trimEvery = time.Minute
)

var errNoUpstream = errors.New("giving way to a server whose upstream may be better")

// leader is one term.
type leader struct {
	*Member
	end context.CancelCauseFunc

	// writing is held from an entry's first part until the journal has it.
	writing sync.Mutex
	place   place
}

// lead claims the stream, whose end is p, and leads until something goes wrong.
func (m *Member) lead(parent context.Context, p place, owed *debt) error {
	ctx, end := context.WithCancelCause(parent)
	defer end(nil)
	l := &leader{Member: m, end: end, place: p}
	if err := l.claim(ctx, owed); err != nil {
		return err
	}
	m.leading.Store(true)
	m.cfg.Log.Info("leading the cluster")

	ready, run := m.cfg.Ingest(l.write)
	var parts sync.WaitGroup
	var failure error
	parts.Go(func() {
		failure = run(ctx)
		end(failure)
	})
	parts.Go(func() { l.keepTrimmed(ctx) })
	end(l.keepBeating(ctx, ready))
	parts.Wait()

	m.leading.Store(false)
	cause := context.Cause(ctx)
	m.gaveWay = errors.Is(cause, errNoUpstream)
	stopping := errors.Is(cause, context.Canceled)
	if stopping || m.gaveWay || failure != nil || m.cfg.Journal.Health() != nil {
		_ = l.send(beat{At: l.place.mark, Trouble: trouble(ready()), Resigned: true}) // or else the lease runs out
	}
	if failure != nil {
		return fatal{failure}
	}
	if !stopping {
		m.cfg.Log.Warn("no longer leading the cluster", "cause", cause)
	}
	return cause
}

func (l *leader) claim(ctx context.Context, owed *debt) error {
	l.term = rand.Uint64() | 1
	claim := &entry{Prev: l.place.mark, Restoring: owed != nil}
	if l.cfg.Journal.View().Empty {
		// The others may have blocks that this server is about to fetch again.
		// An entry that doesn't follow theirs makes them compare.
		claim.Prev = mark{Top: claim.Prev.Top}
	}
	var err error
	if l.place, err = l.stream.append(ctx, l.place, l.term, claim); err != nil {
		return err
	}
	if owed != nil {
		if err := l.restore(ctx, owed); err != nil {
			return err
		}
	}
	return l.store(ctx, chain.Update{})
}

// append writes the term's next entry.
func (l *leader) append(ctx context.Context, e *entry) error {
	e.Prev = l.place.mark
	p, err := l.stream.append(ctx, l.place, l.term, e)
	if err == nil {
		l.place = p
	}
	return err
}

// store applies the update that the last entry stands for.
func (l *leader) store(ctx context.Context, u chain.Update) error {
	u.Mark = l.place.encode()
	err := l.cfg.Journal.Apply(ctx, u)
	if err == nil {
		l.pulse.reach(l.place)
	}
	return err
}

// write puts an update in the stream, and only then in the journal. Any failure
// ends the term, since only reading the stream can tell what became of the entry.
func (l *leader) write(ctx context.Context, u chain.Update) error {
	e := &entry{Reset: u.Reset}
	u.Encoded, u.Derived = nil, slices.Clone(u.Derived)
	for _, b := range u.Blocks {
		encoded := record.EncodeBlock(b)
		e.Blocks, u.Encoded = append(e.Blocks, entryBlock{b.Header, encoded}), append(u.Encoded, encoded)
	}
	for i, c := range u.Derived {
		u.Derived[i].Encoded = record.EncodeDerived(c.Derived)
		e.Derived = append(e.Derived, entryDerived{c.Block, c.Derived.Missing(), u.Derived[i].Encoded})
	}

	l.writing.Lock()
	defer l.writing.Unlock()
	v := l.cfg.Journal.View()
	if !u.Reset && !v.Empty {
		u.Head, u.Safe, u.Finalized = cmp.Or(u.Head, &v.Head.Ref), cmp.Or(u.Safe, v.Safe), cmp.Or(u.Finalized, v.Finalized)
		e.Oldest = v.Oldest.Number
	}
	e.Head, e.Safe, e.Finalized, e.Source = u.Head, u.Safe, u.Finalized, *cmp.Or(u.Source, &v.Source)
	err := l.append(ctx, e)
	if err == nil {
		err = l.store(ctx, u)
	}
	if err != nil && ctx.Err() == nil {
		l.end(err)
	}
	return err
}

func trouble(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// keepBeating returns why the term must end.
func (l *leader) keepBeating(ctx context.Context, ready func() error) error {
	ticker := time.NewTicker(tick / 2)
	defer ticker.Stop()
	var (
		last     heard
		head     chain.Header
		progress = time.Now()
	)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		// Asked first, so that a beat with no trouble names an entry that has the upstream's head.
		b := beat{Trouble: trouble(ready())}
		if now := l.cfg.Journal.View().Head; b.Trouble == "" || now != head {
			head, progress = now, time.Now()
		} else if time.Since(progress) > giveWayAfter {
			return fmt.Errorf("%w: %s", errNoUpstream, b.Trouble)
		}
		if time.Since(last.when) < beatEvery && (b.Trouble == "") == (last.Trouble == "") {
			continue
		}
		var err error
		if b.At, err = l.check(ctx); err == nil {
			err = l.send(b)
		}
		if err != nil {
			return err
		}
		last = heard{b, time.Now()}
	}
}

// check returns the term's last entry, unless the stream no longer ends with
// it. An entry that is being written meanwhile finds that out for itself.
func (l *leader) check(ctx context.Context) (mark, error) {
	before := decodeMark(l.cfg.Journal.View().Mark)
	if other, ok := l.pulse.latest(); ok && other.At.Term != l.term {
		// Its sequences may be ours, given out again.
		if err := l.stream.verify(ctx, before); err != nil {
			return before, err
		}
	}
	state, err := l.stream.state(ctx)
	if err != nil || state.LastSeq == before.Seq && state.Msgs > 0 || !l.writing.TryLock() {
		return before, err
	}
	defer l.writing.Unlock()
	if l.place.mark == before {
		return before, errOvertaken
	}
	return l.place.mark, nil
}

func (l *leader) send(b beat) error {
	l.pulse.hear(b)
	return l.link.conn.Publish(l.link.subject("beat"), b.encode())
}

// keepTrimmed keeps the stream to the blocks that the journal has.
func (l *leader) keepTrimmed(ctx context.Context) {
	var done uint64
	for {
		if oldest := l.cfg.Journal.View().Oldest.Number; oldest != done {
			if err := l.stream.trim(ctx, oldest); err == nil {
				done = oldest
			} else if ctx.Err() == nil {
				l.cfg.Log.Warn("cannot trim the cluster's stream; will try again", "err", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(trimEvery):
		}
	}
}
