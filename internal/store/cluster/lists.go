package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/lists"
)

// Lists is the lists.Order of a cluster. Any server edits, by appending to a stream whose end it has
// reached, and then applying the edit itself. The others read on whenever somebody needs them to be up to date.
type Lists struct {
	store      *lists.Store
	peers      listPeers
	cannotRead atomic.Bool
	jobs       chan listJob
	wake       chan struct{}

	mu sync.Mutex
	// synced is a time before which the store has every acknowledged edit. advanced is closed when that moves.
	synced   time.Time
	advanced chan struct{}
	// failure is why the last try didn't move it.
	failure error

	// The rest is Run's own.
	stream *listStream
	// through is the last message that the store is known to cover.
	through uint64
	// base is the stream's snapshot, as of the last look.
	base       uint64
	reconnects uint64
	// listening is when this server will have heard from all the others. It is zero until the stream has been seen.
	listening time.Time
	// rewritten is when it last wrote a snapshot that was not needed at once.
	rewritten time.Time
}

// listJob is work for Run, to be done when the store is up to date.
type listJob struct {
	do   func(context.Context) error
	done chan error
}

var (
	errListening = errors.New("this server has yet to hear which lists the others have")
	errPeerAhead = errors.New("another server has edits of lists that it has yet to put back in NATS")
)

func openLists(c *natsClient, store *lists.Store, maxBytes int64) (*Lists, error) {
	l := &Lists{
		store: store, stream: newListStream(c, maxBytes), failure: errListening,
		jobs: make(chan listJob), wake: make(chan struct{}, 1), advanced: make(chan struct{}),
	}
	_, err := c.conn.Subscribe(c.subject("lists"), l.peers.receive)
	return l, err
}

// Run keeps the store in step with the cluster until ctx ends.
func (l *Lists) Run(ctx context.Context) {
	var reporter sync.WaitGroup
	defer reporter.Wait()
	reporter.Go(func() { l.keepReporting(ctx) })
	for pause := time.Duration(0); ; {
		var job listJob
		select {
		case <-ctx.Done():
			return
		case job = <-l.jobs:
		case <-l.wake:
		case <-time.After(pause):
		}
		err := l.sync(ctx)
		if pause = heartbeatEvery; err != nil {
			pause = tick
		}
		if job.do == nil {
			continue
		}
		if err == nil {
			err = job.do(ctx)
		}
		if job.done <- err; err == nil && l.stream.worthCompacting(l.store.Total().Bytes()) && l.sync(ctx) == nil {
			l.rewrite(ctx, "to compact it")
		}
	}
}

// sync brings the store and the stream to the same version, and makes sure that no other server has a later one.
func (l *Lists) sync(ctx context.Context) (err error) {
	began, reports := time.Now(), l.peers.recent()
	if n := l.stream.conn.Stats().Reconnects; n != l.reconnects {
		l.reconnects, l.listening = n, time.Time{}
	}
	err = l.catchUp(ctx)
	if err == nil && l.listening.IsZero() {
		l.listening = time.Now().Add(listenFor)
	}
	ours := l.store.Version()
	switch {
	case err != nil:
	case slices.ContainsFunc(reports, func(r receivedReport) bool { return !ours.Covers(r.Version) && !r.CannotRead }):
		err = errPeerAhead
	case began.Before(l.listening):
		err = errListening
	default:
		l.advance(began)
		if slices.ContainsFunc(reports, func(r receivedReport) bool { return r.CannotRead }) {
			l.rewrite(ctx, "since another server cannot read it")
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = err
	return err
}

func (l *Lists) advance(to time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.advanced)
	l.synced, l.advanced = to, make(chan struct{})
}

// Ready returns nil if this server had all the lists a moment ago, or is busy keeping up; or else why not.
func (l *Lists) Ready() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil && time.Since(l.synced) > staleAfter {
		return fmt.Errorf("the lists: %w", l.failure)
	}
	return nil
}

// Await implements lists.Order.
func (l *Lists) Await(ctx context.Context, before time.Time) error {
	for {
		l.mu.Lock()
		synced, advanced := l.synced, l.advanced
		l.mu.Unlock()
		if synced.After(before) {
			return nil
		}
		select {
		case l.wake <- struct{}{}:
		default:
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			l.mu.Lock()
			defer l.mu.Unlock()
			return fmt.Errorf("this server may lack the latest edits of lists (%w); try again", cmp.Or(l.failure, ctx.Err()))
		}
	}
}

// editTimeout is how long an edit is tried again, while it has certainly not been made.
const editTimeout = 10 * time.Second

// inTurn has Run do a job, again if the stream was not ready for it. A job that has begun is finished, whatever becomes of ctx.
func (l *Lists) inTurn(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, editTimeout)
	defer cancel()
	job, err := listJob{do, make(chan error, 1)}, errBusy
	passing := func(cause error) bool { return errors.Is(err, cause) }
	for backoff := retry.NewBackoff(time.Millisecond, tick/4); ; _ = backoff.Wait(ctx) {
		select {
		case l.jobs <- job:
		case <-ctx.Done():
			return fmt.Errorf("the edit can't be made safe now (%w); try again", err)
		}
		if err = <-job.done; !slices.ContainsFunc([]error{errOvertaken, errBusy, errListening, errPeerAhead}, passing) {
			return err
		}
	}
}

// Commit implements lists.Order.
func (l *Lists) Commit(ctx context.Context, prepare func() (*lists.Record, error)) error {
	return l.inTurn(ctx, func(ctx context.Context) error {
		r, err := prepare()
		if r == nil {
			return err
		}
		if err := l.store.Health(); err != nil {
			return err
		}
		if !l.stream.whole() { // it is the very first
			return cmp.Or(l.writeSnapshot(ctx, nil), errOvertaken)
		}
		if err = l.stream.write(ctx, false, r.Version, slices.Values([]*lists.Record{r}), nil); err == nil {
			err = l.store.Apply(r)
		}
		if err != nil {
			return fmt.Errorf("the edit is not acknowledged, and is safe to repeat: %w", err)
		}
		l.report()
		return nil
	})
}

// Merge implements lists.Order. If NATS fails it, the lists are kept, and are put there later.
func (l *Lists) Merge(ctx context.Context, other *lists.State) error {
	if err := l.inTurn(ctx, func(ctx context.Context) error { return l.store.Merge(ctx, other) }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return l.Await(ctx, time.Now())
}
