package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/lists"
)

// Lists is the lists.Order of a cluster. Any server edits, by appending to a stream whose end it has reached. An
// edit is acknowledged only once the stream says so, and so whoever asks the stream afterwards learns of it.
type Lists struct {
	store      *lists.Store
	server     uint64
	peers      listPeers
	confirmed  confirmed
	cannotRead atomic.Bool
	// These give keepInStep work.
	jobs   chan listJob
	behind chan struct{}

	// The rest is keepInStep's own.
	stream *listStream
	// through is the last message that the store is known to cover, and base is the stream's snapshot.
	through, base uint64
	// rewritten is when it last wrote a snapshot that was not needed at once.
	rewritten time.Time
}

// listJob is work that needs the store and the stream to be at one version, and to stay so.
type listJob struct {
	do   func(context.Context) error
	done chan error
}

func openLists(c *natsClient, store *lists.Store, maxBytes int64) (*Lists, error) {
	l := &Lists{
		store: store, server: rand.Uint64(), stream: newListStream(c, maxBytes), jobs: make(chan listJob), behind: make(chan struct{}, 1),
		peers:     listPeers{reports: map[uint64]receivedReport{}},
		confirmed: confirmed{wanted: make(chan struct{}, 1), advanced: make(chan struct{}), failure: errListening},
	}
	_, err := c.conn.Subscribe(c.subject("lists"), l.receive)
	return l, err
}

// Run keeps the store in step with the cluster until ctx ends.
func (l *Lists) Run(ctx context.Context) {
	var parts sync.WaitGroup
	for _, part := range []func(context.Context){l.keepInStep, l.keepConfirming, l.keepReporting} {
		parts.Go(func() { part(ctx) })
	}
	parts.Wait()
}

func (l *Lists) keepInStep(ctx context.Context) {
	for {
		var job listJob
		select {
		case <-ctx.Done():
			return
		case job = <-l.jobs:
		case <-l.behind:
		case <-time.After(time.Second):
		}
		before := l.store.Version()
		err := l.catchUp(ctx)
		l.confirmed.update(func() { l.confirmed.syncFailure = err })
		if now := l.store.Version(); !now.Equal(before) {
			l.report(now)
			signal(l.confirmed.wanted)
		}
		switch {
		case job.do != nil && err == nil:
			job.done <- job.do(ctx)
			l.compact(ctx)
		case job.do != nil:
			job.done <- err
		case err != nil:
			_ = retry.Sleep(ctx, tick) // the loop ends with ctx
		case slices.ContainsFunc(l.peers.recent(), func(r receivedReport) bool { return r.CannotRead }):
			l.rewrite(ctx, "for a server that cannot read it")
		}
	}
}

// editTimeout is how long an edit waits until it can be made safely.
const editTimeout = 10 * time.Second

// inStep has a job done, and again if another server got to the stream first. One that has begun is finished, whatever becomes of ctx.
func (l *Lists) inStep(ctx context.Context, do func(context.Context) error) error {
	if !l.stream.conn.IsConnected() {
		return errUnreachable
	}
	ctx, cancel := context.WithTimeout(ctx, editTimeout)
	defer cancel()
	job := listJob{do, make(chan error, 1)}
	for backoff := retry.NewBackoff(time.Millisecond, tick/4); ; _ = backoff.Wait(ctx) {
		if err := l.Await(ctx, time.Now()); err != nil {
			return err
		}
		select {
		case l.jobs <- job:
		case <-ctx.Done():
			return fmt.Errorf("%w; try again", errBusy)
		}
		if err := <-job.done; !errors.Is(err, errOvertaken) && !errors.Is(err, errBusy) {
			return err
		}
	}
}

// largeEdit is the most addresses that a server applies in a few milliseconds. Every walk that names a list waits for what is
// acknowledged, so a larger edit is acknowledged by a message of its own, once the other servers have had time to apply it.
const largeEdit = 2000

// Commit implements lists.Order.
func (l *Lists) Commit(ctx context.Context, prepare func() (*lists.Record, error)) error {
	var (
		version      lists.Version
		acknowledged bool
	)
	err := l.inStep(ctx, func(ctx context.Context) error {
		r, err := prepare()
		if r == nil { // what it would have done may be another edit's work, which was never acknowledged
			version, acknowledged = l.store.Version(), l.stream.end.Acknowledged.Covers(l.store.Version())
			return err
		}
		version, acknowledged = r.Version, len(r.Addresses) <= largeEdit
		return l.edit(ctx, r, acknowledged)
	})
	if err != nil || acknowledged {
		return err
	}
	l.awaitPeers(ctx, version)
	return inDoubt(l.inStep(ctx, func(ctx context.Context) error {
		if l.stream.end.Acknowledged.Covers(version) {
			return nil
		}
		return l.stream.write(ctx, listWrite{records: slices.Values([]*lists.Record{}), after: l.store.Version(), acknowledges: true})
	}))
}

func (l *Lists) edit(ctx context.Context, r *lists.Record, acknowledges bool) error {
	if err := l.store.Health(); err != nil {
		return err
	}
	compact, err := l.stream.roomFor(r, l.store.Total())
	if err != nil {
		return err
	}
	if compact || !l.stream.whole() { // as it isn't before the very first edit
		return cmp.Or(l.writeSnapshot(ctx), errOvertaken)
	}
	err = l.stream.write(ctx, listWrite{records: slices.Values([]*lists.Record{r}), after: r.Version, acknowledges: acknowledges})
	if err == nil {
		l.report(r.Version)
		err = l.store.Apply(r)
		signal(l.confirmed.wanted)
	}
	return inDoubt(err)
}

func inDoubt(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the edit is not acknowledged, and is safe to repeat: %w", err)
}

// Merge implements lists.Order. If NATS fails it, the lists are kept, and are put there later.
func (l *Lists) Merge(ctx context.Context, other *lists.State) error {
	if err := l.inStep(ctx, func(ctx context.Context) error { return l.store.Merge(ctx, other) }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	return l.Await(ctx, time.Now())
}
