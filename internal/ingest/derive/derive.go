// Package derive adds derived data to the journal's blocks. It decides which
// block comes next, which source is asked, when to try again and when to give
// up. It knows sources only by their interface. It reads the journal, and writes
// only through Config.Write.
package derive

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/params"
	"golang.org/x/sync/singleflight"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/probe"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Config is what Run needs.
type Config struct {
	Upstream *upstream.Client
	Journal  *journal.Journal
	Write    func(context.Context, chain.Update) error
	// Announced, which may be nil, brings blocks with transactions as soon as the node names them.
	Announced <-chan chain.Ref
	// Mode is one of probe.Modes. Empty means auto.
	Mode string
	// Genesis supplies the chain's rules. It may be nil.
	Genesis *params.ChainConfig
	// GiveUpAfter is how long a source may keep failing a canonical block on a
	// healthy node. The default is two minutes.
	GiveUpAfter time.Duration
	// HoldUpFor takes its place once a newer block can be had. The default is three
	// seconds, which leaves two for the last tries.
	HoldUpFor time.Duration
	Log       *slog.Logger
	Metrics   *metrics.Metrics
}

// Run chooses the sources, and then derives the data of the journal's pending
// blocks until ctx ends. It returns an error only if Mode or Genesis can't work
// on this upstream.
func Run(ctx context.Context, cfg Config) error {
	d := newDeriver(cfg)
	if cfg.Mode == chain.SourceOff {
		d.announce(ctx, probe.Off)
		<-ctx.Done()
		return nil
	}
	report, choice, err := d.choose(ctx)
	if err != nil && ctx.Err() == nil {
		return err
	}
	for ctx.Err() == nil {
		d.announce(ctx, choice)
		working, cancel := context.WithCancel(ctx)
		var group sync.WaitGroup
		if len(choice.Sources) > 0 {
			group.Go(func() { d.schedule(working) })
			group.Go(func() { d.prefetch(working) })
			group.Go(func() { d.refill(working, d.missing) })
			if !choice.Sources[0].Lacks().Overlaps(chain.EtherTransfers) {
				group.Go(func() { d.refill(working, d.withoutTransfers) })
			}
		}
		report, choice = d.awaitBetter(ctx, report, choice)
		cancel()
		group.Wait()
	}
	return nil
}

type deriver struct {
	Config
	probe.Choice
	node    query.Node
	newest  newest
	headTry singleflight.Group
	large   largeTurn

	missing, withoutTransfers *lackingBlocks
}

func newDeriver(cfg Config) *deriver {
	cfg.GiveUpAfter = cmp.Or(cfg.GiveUpAfter, 2*time.Minute)
	cfg.HoldUpFor = cmp.Or(cfg.HoldUpFor, 3*time.Second)
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	if cfg.Metrics == nil {
		cfg.Metrics = metrics.New()
	}
	return &deriver{
		Config: cfg, node: query.Node{Client: cfg.Upstream}, large: make(largeTurn, 1),
		missing:          newLackingBlocks(chain.AccountChanges, cfg.Metrics.MissingBlocks),
		withoutTransfers: newLackingBlocks(chain.EtherTransfers, cfg.Metrics.BlocksWithoutTransfers),
	}
}

// probeRounds is how often a node is probed before Mode is taken not to work.
const probeRounds = 3

func (d *deriver) choose(ctx context.Context) (*probe.Report, probe.Choice, error) {
	refusals := 0
	for backoff := newBackoff(); ; {
		switch report, err := probe.Run(ctx, d.Upstream, d.Genesis); {
		case errors.Is(err, probe.ErrWrongGenesis):
			return nil, probe.Choice{}, err
		case err != nil:
			d.warnSometimes(ctx, backoff, "cannot probe the upstream for account changes; trying again", "err", err)
		default:
			choice, err := report.Choose(d.Mode)
			if refusals++; err == nil || refusals == probeRounds {
				return report, choice, err
			}
		}
		if err := backoff.Wait(ctx); err != nil {
			return nil, probe.Choice{}, err
		}
	}
}

// awaitBetter probes ever more seldom while the node lacks something, until it
// can do more or ctx ends. A node may have been syncing or overloaded when it
// was first asked, or be restarted with its debug API.
func (d *deriver) awaitBetter(ctx context.Context, report *probe.Report, choice probe.Choice) (*probe.Report, probe.Choice) {
	if choice.Final {
		<-ctx.Done()
	}
	for backoff := retry.NewBackoff(time.Second, 4*time.Minute); backoff.Wait(ctx) == nil; {
		newer, err := probe.Run(ctx, d.Upstream, d.Genesis)
		if err != nil || !newer.Exceeds(report) {
			continue
		}
		if better, err := newer.Choose(d.Mode); err == nil {
			return newer, better
		}
	}
	return report, choice
}

func newBackoff() *retry.Backoff { return retry.NewBackoff(25*time.Millisecond, 2*time.Second) }

// warnSometimes logs the third failure, since most trouble has passed by then, and about one a minute after it.
func (d *deriver) warnSometimes(ctx context.Context, backoff *retry.Backoff, message string, args ...any) {
	if ctx.Err() == nil && backoff.Pauses()%30 == 2 {
		d.Log.Warn(message, args...)
	}
}
