// Package follow keeps the journal on the upstream's chain: it decides which
// block comes next, and whether that block is whole. It reads the journal, but
// writes only through the function that it is given, and knows nothing of
// derived data.
//
// An announcement is only a hint. Each round asks one node for its latest
// block, and walks parent hashes back from there to a block that we have.
package follow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/upstream"
)

const (
	firstRetry = 25 * time.Millisecond
	maxRetry   = 2 * time.Second
	// outageRounds failed rounds in a row are an outage. Fewer are not worth reporting.
	outageRounds = 3
	// maxStall is how long a round may get nowhere before Ready says so.
	maxStall = 30 * time.Second
	// hintRounds is how often to look for an announced block that isn't the latest yet.
	hintRounds = 5
)

// Config connects a Follower. Upstream, Journal and Write are required.
type Config struct {
	Upstream *upstream.Client
	Journal  *journal.Journal
	// Write applies an update, and returns once Journal shows it.
	Write func(context.Context, chain.Update) error
	// Announced, which may be nil, is offered each new block with transactions before its receipts are asked for.
	Announced chan<- chain.Ref
	// StartBlock is where an empty journal starts, instead of where FindStart says.
	StartBlock *uint64
	// ReceiptsOnly says that nothing will be derived, so that the node's state doesn't limit the start.
	ReceiptsOnly bool
	Log          *slog.Logger
	Metrics      *metrics.Metrics
}

// Follower follows one chain. Ready may be called while Run runs.
type Follower struct {
	cfg      Config
	fetchers map[*upstream.Node]*fetcher
	// lastAtHead is the last node known to have had our head. See isReorg.
	lastAtHead *upstream.Node
	polling    polling
	progress   progress
	recent     recent
	// blockBytes is the size of recent blocks, by which fetches are grouped.
	blockBytes int

	hint atomic.Pointer[chain.Ref] // the newest announcement that no round has taken up
	wake chan struct{}

	mu        sync.Mutex
	notReady  error
	busySince time.Time // when the round under way began or last wrote; zero between rounds
}

// New returns a Follower that has yet to be run.
func New(cfg Config) *Follower {
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	if cfg.Metrics == nil {
		cfg.Metrics = metrics.New()
	}
	return &Follower{
		cfg:        cfg,
		fetchers:   map[*upstream.Node]*fetcher{},
		progress:   progress{log: cfg.Log},
		blockBytes: groupBytes,
		wake:       make(chan struct{}, 1),
		notReady:   errNotStarted,
	}
}

var errNotStarted = errors.New("has yet to reach the upstream's head")

// Ready returns nil if the journal has caught up with the upstream's head, or else the reason.
func (f *Follower) Ready() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if stall := time.Since(f.busySince); f.notReady == nil && !f.busySince.IsZero() && stall > maxStall {
		return fmt.Errorf("has been waiting for the upstream for %v", stall.Round(time.Second))
	}
	return f.notReady
}

func (f *Follower) setReady(reason error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notReady = reason
}

func (f *Follower) setBusy(since time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.busySince = since
}

// Run follows until ctx ends, and then returns nil. It outlasts the errors of
// the upstream and of Write. It may be called again once it has returned.
func (f *Follower) Run(ctx context.Context) error {
	f.lastAtHead, f.recent = nil, recent{} // in a cluster, others may have written meanwhile
	f.setReady(errNotStarted)
	stop := f.listen()
	defer func() { stop() }()

	var (
		failures = outage{backoff: retry.NewBackoff(firstRetry, maxRetry)}
		hint     *chain.Ref
		// hintBackoff has one pause for each round that has not found hint.
		hintBackoff = retry.NewBackoff(firstRetry, maxRetry)
	)
	for {
		node, before, began := f.fetcherFor(f.cfg.Upstream.Active()), f.cfg.Journal.View(), time.Now()
		f.setBusy(began)
		err := f.round(ctx, node, hint)
		if err != nil && !isOurs(err) && f.passPruned(ctx, node, began) {
			continue
		}
		f.setBusy(time.Time{})
		if ctx.Err() != nil {
			return nil
		}
		view := f.cfg.Journal.View()
		if view.Head != before.Head && !before.Empty && hint == nil && f.hint.Load() == nil && f.polling.missedOne() {
			stop() // the subscription has stopped with no error
			stop = f.listen()
		}
		hintWait := hintBackoff.Next()
		if hint != nil && (hintBackoff.Pauses() == hintRounds || f.has(*hint)) {
			hint = nil
		}
		wait := f.polling.untilPoll(time.Now())
		if err != nil {
			wait = f.failed(&failures, node.Node, err, view.Head != before.Head)
		} else if f.recovered(&failures); hint != nil {
			wait = min(wait, hintWait)
		}
		newer, ok := f.await(ctx, wait)
		if !ok {
			return nil
		}
		if newer != nil {
			hint = newer
			hintBackoff.Reset()
		}
	}
}

// listen subscribes to announcements.
func (f *Follower) listen() (stop func()) {
	wake := func() {
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
	announce := func(header json.RawMessage) {
		f.polling.missed.Store(0)
		if ref, err := parseRef(header); err == nil {
			var used struct{ GasUsed upstream.Quantity }
			if json.Unmarshal(header, &used) == nil && !used.GasUsed.IsZero() {
				f.offer(ref)
			}
			f.hint.Store(&ref)
		}
		wake()
	}
	return f.cfg.Upstream.Heads(announce, func(err error) {
		// A block may have come just before the subscription began, or after it ended.
		if was := f.polling.subscribed.Swap(err == nil); was != (err == nil) {
			wake()
		}
	})
}

func (f *Follower) offer(block chain.Ref) {
	select {
	case f.cfg.Announced <- block:
	default:
	}
}

// await returns when a poll is due, or with an announcement of a block other than our head.
func (f *Follower) await(ctx context.Context, wait time.Duration) (hint *chain.Ref, ok bool) {
	due := time.After(wait)
	for {
		select {
		case <-ctx.Done():
			return nil, false
		case <-due:
			return nil, true
		case <-f.wake:
			if hint := f.hint.Swap(nil); hint == nil || *hint != f.cfg.Journal.View().Head.Ref {
				return hint, true
			}
		}
	}
}

// outage is a run of failed rounds.
type outage struct {
	rounds  int
	since   time.Time
	logged  bool
	backoff *retry.Backoff
}

// failed deals with a failed round, and returns how long to wait before the next.
func (f *Follower) failed(o *outage, node *upstream.Node, err error, moved bool) time.Duration {
	if o.rounds++; o.rounds == 1 || moved && !o.logged {
		o.rounds, o.since = 1, time.Now()
		o.backoff.Reset()
	}
	f.cfg.Log.Debug("a round of following failed", "cause", err)
	ours := isOurs(err)
	if ours || o.rounds >= outageRounds || time.Since(o.since) > maxRetry {
		f.setReady(err)
		if !o.logged {
			o.logged = true
			f.cfg.Log.Warn("cannot follow the chain; will keep trying", "cause", err)
		}
		if !ours {
			node.Fail(err)
		}
	}
	if moved || f.cfg.Upstream.Active() != node && o.rounds <= outageRounds {
		return 0
	}
	return o.backoff.Next()
}

func (f *Follower) recovered(o *outage) {
	if o.logged {
		f.cfg.Log.Info("following the chain again", "after", time.Since(o.since).Round(time.Millisecond))
	}
	o.rounds, o.logged = 0, false
}

// journalError is a failure on our side, for which no node is to blame.
type journalError struct{ error }

func (e journalError) Unwrap() error { return e.error }

func isOurs(err error) bool { return errors.As(err, new(journalError)) }
