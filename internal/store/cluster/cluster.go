// Package cluster shares a journal and a registry among servers, through NATS
// JetStream; a stream here is always one of NATS's. One server, the leader,
// appends its journal's updates to a stream, and the others copy them into their
// own. It never talks to a node or a client, and never looks inside derived data.
//
// Safety rests on the stream alone. Every message names the one that it expects
// to follow, so whoever appends a claim has deposed all earlier leaders. The
// lease, which is a matter of heartbeats and clocks, only decides when to try.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/store/lists"
	"github.com/ethpush/ethpush/internal/store/registry"
)

const (
	// tick is the unit in which a silence is counted. Counting, unlike a clock,
	// doesn't make a server that was itself paused think that the leader was.
	tick = 100 * time.Millisecond
	// heartbeatEvery is how often the leader checks the stream and says that it lives.
	heartbeatEvery = 500 * time.Millisecond
	// lease is the silence after which another server takes over.
	lease = 2500 * time.Millisecond
	// claimDelay is how much longer a server waits that would make a worse leader.
	claimDelay = time.Second
	// requestTimeout bounds one request to NATS.
	requestTimeout = 3 * time.Second
)

// Config describes one server's part in a cluster. All of it is required.
type Config struct {
	NATS    NATS
	Journal *journal.Journal
	// Ingest returns the leader's work for one term. run writes the journal only
	// through write, until its context ends; an error of its own stops the
	// server. ready says why the journal trails the upstream, if it does.
	Ingest func(write func(context.Context, chain.Update) error) (ready func() error, run func(context.Context) error)
	Log    *slog.Logger
}

// Member is a server's part in a cluster. Its methods may be called while Run runs.
type Member struct {
	cfg     Config
	client  *natsClient
	stream  *entryStream
	filters *Filters
	watch   leaderWatch
	leading atomic.Bool
	// terms has the context of the latest term that WhileLeading has yet to take.
	terms chan context.Context

	mu        sync.Mutex
	interrupt context.CancelCauseFunc // ends the round under way

	// The rest is Run's own.
	diverged bool   // the journal's entryID can't be trusted
	term     uint64 // the last that this server claimed
	resigned bool   // it ended that term for want of an upstream
}

// Join connects to NATS, and creates the streams of the journal's chain if they aren't there.
func Join(ctx context.Context, cfg Config) (_ *Member, err error) {
	m := &Member{cfg: cfg, interrupt: func(error) {}, terms: make(chan context.Context, 1)}
	m.watch.suspend(errors.New("has yet to read the cluster's stream"))
	if m.client, err = dial(cfg.NATS, cfg.Journal.View().ChainID, cfg.Log, m.endRound); err != nil {
		return nil, err
	}
	if err = m.open(ctx); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Member) open(ctx context.Context) (err error) {
	if m.stream, err = openEntryStream(ctx, m.client); err != nil {
		return err
	}
	if m.filters, err = openFilters(ctx, m.client); err != nil {
		return err
	}
	if _, err = m.client.conn.Subscribe(m.client.subject("beat"), m.receive); err != nil {
		return err
	}
	_, err = m.client.conn.Subscribe(m.client.subject("restore"), func(*nats.Msg) {
		if m.leading.Load() {
			m.endRound(fmt.Errorf("%w: another server finds no blocks there", errDiverged))
		}
	})
	return err
}

// Close disconnects. Run must have returned.
func (m *Member) Close() { m.client.close() }

// Filters returns the cluster's HTTP filters.
func (m *Member) Filters() *Filters { return m.filters }

// OpenLists returns the order for the edits of a store. Its Run must have returned before Close.
func (m *Member) OpenLists(store *lists.Store) (*Lists, error) {
	return openLists(m.client, store, m.cfg.NATS.ListBytes)
}

// OpenWebhooks returns the cluster's webhooks, of which local is to be a copy. Its Run must have returned before Close.
func (m *Member) OpenWebhooks(ctx context.Context, local registry.Webhooks) (*Webhooks, error) {
	return openWebhooks(ctx, m.client, local, m.cfg.NATS.WebhookBytes)
}

// WhileLeading runs work during each of this server's terms, until ctx ends. It has one caller.
func (m *Member) WhileLeading(ctx context.Context, work func(context.Context)) {
	for {
		select {
		case <-ctx.Done():
			return
		case term := <-m.terms:
			both, cancel := context.WithCancel(term)
			stop := context.AfterFunc(ctx, cancel)
			work(both)
			stop()
			cancel()
		}
	}
}

// Leading reports whether this server takes itself for the leader.
func (m *Member) Leading() bool { return m.leading.Load() }

var (
	// errDiverged says that the stream doesn't go on from where the journal is.
	errDiverged = errors.New("the stream and the journal are out of step")
	// errOvertaken says that the stream's end is not where it was thought to be.
	errOvertaken = errors.New("the stream's last message is not the one expected")
)

// fatal is an error that trying again won't cure.
type fatal struct{ error }

// Run keeps the journal in step with the cluster until ctx ends, and leads when
// its turn comes. It rides out every error but those of Config.Ingest.
func (m *Member) Run(ctx context.Context) error {
	const worthAWarning = 3
	for backoff := retry.NewBackoff(10*time.Millisecond, time.Second); ; {
		began := time.Now()
		err := m.round(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if f, ok := errors.AsType[fatal](err); ok {
			return f.error
		}
		m.diverged = m.diverged || errors.Is(err, errDiverged)
		m.watch.suspend(err)
		if time.Since(began) > 2*requestTimeout {
			backoff.Reset()
		}
		level := slog.LevelDebug
		if backoff.Pauses()%60 == worthAWarning {
			level = slog.LevelWarn
		}
		m.cfg.Log.Log(ctx, level, "cannot keep step with the cluster; will keep trying", "cause", err)
		if backoff.Wait(ctx) != nil {
			return nil
		}
	}
}

// round finds the journal's offset in the stream, copies from there, and leads
// once nobody else does. Whatever goes wrong ends it, and the next assumes nothing.
func (m *Member) round(parent context.Context) (err error) {
	ctx, cancel := context.WithCancelCause(parent)
	defer func() {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		cancel(nil)
	}()
	m.mu.Lock()
	m.interrupt = cancel
	m.mu.Unlock()

	if err := m.stream.ensure(ctx); err != nil {
		return err
	}
	p := offset{entryID: decodeEntryID(m.cfg.Journal.View().EntryID)}
	if p.Seq == 0 || m.diverged {
		err = errDiverged
	} else {
		p.through, err = p.Seq, m.stream.verify(ctx, p.entryID)
	}
	var lacking *unpublished
	if errors.Is(err, errDiverged) {
		p, lacking, err = m.rejoin(ctx)
	}
	if err != nil {
		return err
	}
	if m.diverged = false; lacking == nil {
		if p, err = m.copy(ctx, p); err != nil {
			return err
		}
	}
	return m.lead(ctx, p, lacking)
}

func (m *Member) endRound(cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.interrupt(cause)
}
