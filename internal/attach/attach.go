// Package attach adds account changes to the journal's blocks. It decides which
// block comes next, when to try again and when to give up; working the changes
// out is left to statediff. It reads the journal, and writes only through Config.Write.
package attach

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/journal"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/statediff"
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
	a := &attacher{Config: cfg}
	var announced chain.Source
	for round := 0; ; round++ {
		err := a.choose(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		if a.source != announced {
			announced = a.source
			a.Log.Info("account source chosen", "source", a.source.Name, "preimages", a.source.Preimages, "reason", a.source.Reason)
			a.write(ctx, chain.Update{Source: new(a.source)})
		}
		if a.source.Name != chain.SourceOff {
			a.schedule(ctx)
			return nil
		}
		if cfg.Mode == chain.SourceOff {
			<-ctx.Done()
			return nil
		}
		// The node may finish syncing, or be restarted with its debug API.
		if !sleep(ctx, min(time.Second<<min(round, 6), time.Minute)) {
			return nil
		}
	}
}

type attacher struct {
	Config
	source chain.Source
	differ *statediff.Differ
	// canTrace says that a block that replay fails has the trace source to fall back on.
	canTrace bool
}

// probeRounds is how often a node is probed before it is believed that Mode can't work.
const probeRounds = 3

func (a *attacher) choose(ctx context.Context) error {
	if a.Mode == chain.SourceOff {
		a.source = statediff.Off
		return nil
	}
	refusals := 0
	for try := 0; ; try++ {
		report, err := statediff.Probe(ctx, a.Upstream, a.Genesis)
		switch {
		case errors.Is(err, statediff.ErrWrongGenesis):
			return err
		case err != nil:
			a.warnSometimes(ctx, try, "cannot probe the upstream for account changes; trying again", "err", err)
		default:
			if a.source, err = report.Choose(a.Mode); err == nil {
				a.differ, a.canTrace = statediff.New(a.Upstream, report), report.Diffs
				return nil
			}
			if refusals++; refusals == probeRounds {
				return err
			}
		}
		if !sleep(ctx, backoff(try)) {
			return ctx.Err()
		}
	}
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
