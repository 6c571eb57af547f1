package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/retry"
)

const (
	// resignAfter is how long a leader that gets nowhere with its upstream keeps the lease.
	resignAfter = 10 * time.Second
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
	at      offset
}

// lead claims the stream, whose end is p, and leads until something goes wrong.
func (m *Member) lead(parent context.Context, p offset, lacking *unpublished) error {
	ctx, end := context.WithCancelCause(parent)
	defer end(nil)
	l := &leader{Member: m, end: end, at: p}
	if err := l.claim(ctx, lacking); err != nil {
		return err
	}
	m.leading.Store(true)
	m.cfg.Log.Info("leading the cluster")
	select {
	case <-m.terms: // it has ended
	default:
	}
	m.terms <- ctx

	ready, run := m.cfg.Ingest(l.write)
	var parts sync.WaitGroup
	var failure error
	parts.Go(func() {
		failure = run(ctx)
		end(failure)
	})
	parts.Go(func() { l.keepTrimmed(ctx) })
	end(l.sendHeartbeats(ctx, ready))
	parts.Wait()

	m.leading.Store(false)
	cause := context.Cause(ctx)
	m.resigned = errors.Is(cause, errNoUpstream)
	stopping := errors.Is(cause, context.Canceled)
	if stopping || m.resigned || failure != nil || m.cfg.Journal.Health() != nil {
		_ = l.send(heartbeat{At: l.at.entryID, NotReady: reason(ready()), Resigned: true}) // or else the lease runs out
	}
	if failure != nil {
		return fatal{failure}
	}
	if !stopping {
		m.cfg.Log.Warn("no longer leading the cluster", "cause", cause)
	}
	return cause
}

func (l *leader) claim(ctx context.Context, lacking *unpublished) error {
	l.term = rand.Uint64() | 1
	claim := &entry{Prev: l.at.entryID, Restoring: lacking != nil}
	if l.cfg.Journal.View().Empty {
		// The others may have blocks that this server is about to fetch again.
		// An entry that doesn't follow theirs makes them compare.
		claim.Prev = entryID{Top: claim.Prev.Top}
	}
	var err error
	if l.at, err = l.stream.append(ctx, l.at, l.term, claim); err != nil {
		return err
	}
	if lacking != nil {
		if err := l.restore(ctx, lacking); err != nil {
			return err
		}
	}
	return l.store(ctx, chain.Update{})
}

// append writes the term's next entry.
func (l *leader) append(ctx context.Context, e *entry) error {
	e.Prev = l.at.entryID
	p, err := l.stream.append(ctx, l.at, l.term, e)
	if err == nil {
		l.at = p
	}
	return err
}

// store applies the update that the last entry stands for.
func (l *leader) store(ctx context.Context, u chain.Update) error {
	u.EntryID = l.at.encode()
	err := l.cfg.Journal.Apply(ctx, u)
	if err == nil {
		l.watch.reach(l.at)
	}
	return err
}

// write puts an update in the stream, and only then in the journal. Any failure
// ends the term, since only reading the stream can tell what became of the entry.
func (l *leader) write(ctx context.Context, u chain.Update) error {
	e := &entry{Reset: u.Reset}
	u = record.EncodeUpdate(u)
	for i, b := range u.Blocks {
		e.Blocks = append(e.Blocks, entryBlock{b.Header, u.Encoded[i]})
	}
	for _, c := range u.Derived {
		e.Derived = append(e.Derived, entryDerived{c.Block, c.Derived.Missing(), c.Encoded})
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

func reason(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// sendHeartbeats returns why the term must end.
func (l *leader) sendHeartbeats(ctx context.Context, ready func() error) error {
	ticker := time.NewTicker(tick / 2)
	defer ticker.Stop()
	var (
		last     receivedHeartbeat
		head     chain.Header
		progress = time.Now()
	)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		// Asked first, so that a heartbeat from a ready leader names an entry that has the upstream's head.
		b := heartbeat{NotReady: reason(ready())}
		if now := l.cfg.Journal.View().Head; b.NotReady == "" || now != head {
			head, progress = now, time.Now()
		} else if time.Since(progress) > resignAfter {
			return fmt.Errorf("%w: %s", errNoUpstream, b.NotReady)
		}
		if time.Since(last.when) < heartbeatEvery && (b.NotReady == "") == (last.NotReady == "") {
			continue
		}
		var err error
		if b.At, err = l.check(ctx); err == nil {
			err = l.send(b)
		}
		if err != nil {
			return err
		}
		last = receivedHeartbeat{b, time.Now()}
	}
}

// check returns the term's last entry, unless the stream no longer ends with
// it. An entry that is being written meanwhile finds that out for itself.
func (l *leader) check(ctx context.Context) (entryID, error) {
	before := decodeEntryID(l.cfg.Journal.View().EntryID)
	if other, ok := l.watch.latest(); ok && other.At.Term != l.term {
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
	if l.at.entryID == before {
		return before, errOvertaken
	}
	return l.at.entryID, nil
}

func (l *leader) send(b heartbeat) error {
	l.watch.receive(b)
	return l.client.conn.Publish(l.client.subject("beat"), b.encode())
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
		if retry.Sleep(ctx, trimEvery) != nil {
			return
		}
	}
}
