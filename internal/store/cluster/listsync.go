package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ethpush/ethpush/internal/store/lists"
)

// catchUp brings the store and the stream to the same version, whichever has more.
func (l *Lists) catchUp(ctx context.Context) error {
	if err := l.stream.look(ctx); err != nil {
		return err
	}
	if base := l.stream.end.Base; base != l.base {
		l.base = base
		l.cannotRead.Store(false)
	}
	theirs := l.stream.end.version()
	if !l.store.Version().Covers(theirs) {
		if err := l.readOn(ctx); err != nil {
			// A new snapshot takes messages away too, and asking for yet another would never end.
			l.cannotRead.Store(errors.Is(err, errUnreadable) && l.stream.look(ctx) == nil && l.stream.end.Base == l.base)
			return err
		}
	}
	l.cannotRead.Store(false)
	if ours := l.store.Version(); ours.Equal(theirs) && (len(ours) == 0 || l.stream.whole()) {
		l.through = l.stream.end.resume()
		return nil
	}
	l.confirmed.listenAgain()
	if err := l.writeSnapshot(ctx); err != nil {
		return fmt.Errorf("putting them back in NATS: %w", err)
	}
	l.stream.log.Info("put the lists in the cluster's stream, which lacked some", "lists", l.store.Total().Lists)
	return errOvertaken // by itself, so whoever was about to write looks again
}

// readOn gets the edits that the store lacks: from where it last read, or from where the stream had its version, or else all afresh.
func (l *Lists) readOn(ctx context.Context) error {
	readAfter := func(seq uint64) error { return l.stream.read(ctx, seq+1, false, l.store.Version(), l.store.Apply) }
	if l.through > 0 {
		if err := readAfter(l.through); !errors.Is(err, errUnreadable) {
			return err
		}
	}
	after, err := l.stream.search(ctx, l.store.Version())
	if err == nil && after > 0 {
		if err = readAfter(after); err == nil {
			return nil
		}
	}
	if err != nil && !errors.Is(err, errUnreadable) {
		return err
	}
	return l.readAll(ctx)
}

// readAll takes the stream's lists. If each side has edits that the other lacks, their order
// is unknown. It then keeps every list and address of both, since an address too many does less harm.
func (l *Lists) readAll(ctx context.Context) error {
	if !l.stream.whole() {
		return fmt.Errorf("%w: its snapshot is gone", errUnreadable)
	}
	theirs := l.store.NewState()
	err := l.stream.read(ctx, l.stream.end.Base, true, nil, func(r *lists.Record) error {
		theirs.Apply(r)
		return nil
	})
	if err != nil {
		return err
	}
	if theirs.Version().Covers(l.store.Version()) {
		return l.store.Replace(ctx, theirs)
	}
	l.stream.log.Warn("this server and the cluster each have edits of lists that the other lacks: keeping every list and address of both")
	return l.store.Merge(ctx, theirs)
}

// writeSnapshot replaces the stream's contents with the store's lists, which must cover them.
func (l *Lists) writeSnapshot(ctx context.Context) error {
	handle, err := l.stream.findOrCreate(ctx)
	if refusedWith(err, maxBytesRequired, maxBytesTooLarge, accountFull, noStorage) {
		return fmt.Errorf("%w; set --nats-list-bytes to the room that the account has for lists", err)
	}
	if err != nil {
		return err
	}
	l.stream.handle = handle
	return l.stream.write(ctx, listWrite{snapshot: true, records: l.store.Snapshot(), after: l.store.Version(), acknowledges: true})
}

// rewriteEvery spaces out the snapshots that the stream could do without.
const rewriteEvery = 10 * time.Second

// compact is for the server that has just made an edit.
func (l *Lists) compact(ctx context.Context) {
	if l.stream.worthCompacting(l.store.Total()) && l.catchUp(ctx) == nil && l.stream.worthCompacting(l.store.Total()) {
		l.rewrite(ctx, "to compact it")
	}
}

// rewrite needs the store and the stream to be at one version.
func (l *Lists) rewrite(ctx context.Context, why string) {
	if time.Since(l.rewritten) < rewriteEvery || len(l.store.Version()) == 0 {
		return
	}
	err := l.writeSnapshot(ctx)
	if errors.Is(err, errBusy) || errors.Is(err, errOvertaken) || ctx.Err() != nil {
		return
	}
	if l.rewritten = time.Now(); err != nil {
		l.stream.log.Warn("cannot write the stream of lists again, "+why, "err", err)
	}
}
