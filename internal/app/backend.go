package app

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/poll"
	"github.com/ethpush/ethpush/internal/ingest/derive"
	"github.com/ethpush/ethpush/internal/ingest/follow"
	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/cluster"
	"github.com/ethpush/ethpush/internal/store/lists"
)

// backend is how the journal is filled, where HTTP filters and webhooks are kept, and what puts the edits of lists in order.
type backend struct {
	// ready returns nil if the journal has caught up, or else why it hasn't.
	ready func() error
	// caughtUp waits until the journal holds all that the upstream, or the cluster, does.
	caughtUp func(context.Context) error
	filters  poll.Store
	// shared says that other servers use the same filters.
	shared bool
	lists  lists.Order
	// webhooks is nil unless other servers use the same.
	webhooks *cluster.Webhooks
	// whileLeading runs work whenever this server is the one to do it, until the context ends.
	whileLeading func(_ context.Context, work func(context.Context))
}

func (a *App) startBackend(ctx context.Context) error {
	if view := a.store.Journal.View(); a.cfg.StartBlock != nil && !view.Empty {
		a.cfg.Log.Warn("--start-block is ignored, since the journal has blocks already; to start there, move the data folder's journal away",
			"start_block", *a.cfg.StartBlock, "oldest", view.Oldest.Number, "head", view.Head.Number)
	}
	if len(a.cfg.NATS.URLs) > 0 {
		return a.joinCluster(ctx)
	}
	// The last run's account source may not be this one's. Subscribers wait for
	// the new choice. If the disk is full, the follower will say so.
	_ = a.store.Journal.Apply(ctx, chain.Update{Source: &chain.SourceInfo{}})

	follower, run := a.ingest(a.store.Journal.Apply)
	a.spawn(run)
	a.backend = backend{
		ready:        follower.Ready,
		caughtUp:     func(ctx context.Context) error { return await(ctx, follower.Ready) },
		filters:      a.store.Registry.Filters(),
		lists:        lists.Alone(a.store.Lists),
		whileLeading: func(ctx context.Context, work func(context.Context)) { work(ctx) },
	}
	return nil
}

// ingest returns the work of following the upstream and deriving its blocks' data, both through write.
func (a *App) ingest(write func(context.Context, chain.Update) error) (*follow.Follower, func(context.Context) error) {
	announced := make(chan chain.Ref)
	follower := follow.New(follow.Config{
		Upstream: a.upstream, Journal: a.store.Journal, Write: write, Announced: announced,
		StartBlock: a.cfg.StartBlock, ReceiptsOnly: a.cfg.AccountSource == chain.SourceOff, Log: a.cfg.Log, Metrics: a.metrics,
	})
	return follower, func(ctx context.Context) error {
		parts, ctx := errgroup.WithContext(ctx)
		parts.Go(func() error { return follower.Run(ctx) })
		parts.Go(func() error {
			return derive.Run(ctx, derive.Config{
				Upstream: a.upstream, Journal: a.store.Journal, Write: write, Announced: announced,
				Mode: a.cfg.AccountSource, Genesis: a.cfg.Genesis, Log: a.cfg.Log, Metrics: a.metrics,
			})
		})
		return parts.Wait()
	}
}

// AwaitReady waits until Ready returns nil, or returns its last answer when ctx ends.
func (a *App) AwaitReady(ctx context.Context) error { return await(ctx, a.Ready) }

func await(ctx context.Context, check func() error) error {
	return retry.NewBackoff(5*time.Millisecond, 20*time.Millisecond).Until(ctx, check)
}
