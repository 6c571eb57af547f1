// Package derive adds account changes to the journal's blocks. It decides which
// block comes next, when to try again and when to give up; working the changes
// out is left to statediff. It reads the journal, and writes only through Config.Write.
package derive

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/statediff"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Config is what Run needs.
type Config struct {
	Upstream *upstream.Client
	Journal  *journal.Journal
	Write    func(context.Context, chain.Update) error
	// Mode is auto, replay, trace or off. Empty means auto.
	Mode string
	// Genesis supplies the chain's rules. It may be nil.
	Genesis *params.ChainConfig
	// Patience is how long a healthy node may keep failing a canonical block
	// before its changes are marked missing. The default is two minutes.
	Patience time.Duration
	Log      *slog.Logger
	Metrics  *metrics.Metrics
}

// Run chooses the account source, and then attaches changes to the journal's
// pending blocks until ctx ends. It returns an error only if Mode or Genesis
// can't work on this upstream.
func Run(ctx context.Context, cfg Config) error {
	cfg.Patience = cmp.Or(cfg.Patience, 2*time.Minute)
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	if cfg.Metrics == nil {
		cfg.Metrics = metrics.New()
	}
	a := &attacher{Config: cfg, source: statediff.Off}
	if cfg.Mode == chain.SourceOff {
		a.announce(ctx)
		<-ctx.Done()
		return nil
	}
	if err := a.choose(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	for ctx.Err() == nil {
		a.announce(ctx)
		working, stop := context.WithCancel(ctx)
		var group sync.WaitGroup
		if a.source.Name != chain.SourceOff {
			a.differ = statediff.New(a.Upstream, a.report)
			group.Go(func() { a.schedule(working) })
		}
		report, source := a.awaitBetter(ctx)
		stop()
		group.Wait()
		a.report, a.source = report, source
	}
	return nil
}

type attacher struct {
	Config
	// These change only while no block is being worked on.
	report *statediff.Report
	source chain.SourceInfo
	differ *statediff.Differ
	// preimagesFail says that the last block to be traced had to go without its preimages.
	preimagesFail atomic.Bool
}

func (a *attacher) announce(ctx context.Context) {
	a.Log.Info("account source chosen", "source", a.source.Name, "preimages", a.source.Preimages, "reason", a.source.Reason)
	a.write(ctx, chain.Update{Source: new(a.source)})
}

// probeRounds is how often a node is probed before it is believed that Mode can't work.
const probeRounds = 3

func (a *attacher) choose(ctx context.Context) error {
	refusals := 0
	for try := 0; ; try++ {
		var err error
		switch a.report, err = statediff.Probe(ctx, a.Upstream, a.Genesis); {
		case errors.Is(err, statediff.ErrWrongGenesis):
			return err
		case err != nil:
			a.warnSometimes(ctx, try, "cannot probe the upstream for account changes; trying again", "err", err)
		default:
			a.source, err = a.report.Choose(a.Mode)
			if refusals++; err == nil || refusals == probeRounds {
				return err
			}
		}
		if !sleep(ctx, backoff(try)) {
			return ctx.Err()
		}
	}
}

// awaitBetter probes ever more seldom while the source lacks something, until
// the node can do more or ctx ends. A node may have been syncing or overloaded
// when it was first asked, or be restarted with its debug API.
func (a *attacher) awaitBetter(ctx context.Context) (*statediff.Report, chain.SourceInfo) {
	if a.source.Preimages && a.report.Diffs {
		<-ctx.Done()
	}
	for pause := time.Second; sleep(ctx, pause); pause = min(4*pause, 5*time.Minute) {
		report, err := statediff.Probe(ctx, a.Upstream, a.Genesis)
		if err != nil || !report.Exceeds(a.report) {
			continue
		}
		if source, err := report.Choose(a.Mode); err == nil {
			return report, source
		}
	}
	return a.report, a.source
}

// write returns once the update is made, or false when ctx ends.
func (a *attacher) write(ctx context.Context, update chain.Update) bool {
	for try := 0; ; try++ {
		err := a.Write(ctx, update)
		if err == nil {
			return true
		}
		a.warnSometimes(ctx, try, "cannot store account changes; trying again", "err", err)
		if !sleep(ctx, backoff(try)) {
			return false
		}
	}
}

// warnSometimes logs the third try, since most trouble has passed by then, and about one a minute after it.
func (a *attacher) warnSometimes(ctx context.Context, try int, message string, args ...any) {
	if ctx.Err() == nil && try%30 == 2 {
		a.Log.Warn(message, args...)
	}
}

func backoff(try int) time.Duration { return min(25*time.Millisecond<<min(try, 7), 2*time.Second) }

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
