package app

import (
	"cmp"
	"context"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/cluster"
)

// joinCluster makes the cluster the backend. The upstream is followed only while this server leads.
func (a *App) joinCluster(ctx context.Context) error {
	member, err := cluster.Join(ctx, cluster.Config{
		NATS: a.cfg.NATS, Journal: a.store.Journal, Log: a.cfg.Log,
		Ingest: func(write func(context.Context, chain.Update) error) (func() error, func(context.Context) error) {
			follower, run := a.ingest(write)
			return follower.Ready, run
		},
	})
	if err != nil {
		return err
	}
	a.onClose(member.Close)
	a.spawn(member.Run)
	lists, err := member.OpenLists(a.store.Lists)
	if err != nil {
		return err
	}
	a.background(lists.Run)
	a.metrics.Watch("cluster_leader", "1 while this server leads its cluster.", func() float64 {
		if member.Leading() {
			return 1
		}
		return 0
	})
	a.backend = backend{
		ready: func() error { return cmp.Or(member.Ready(), lists.Ready()) }, caughtUp: member.CaughtUp,
		filters: member.Filters(), shared: true, lists: lists, whileLeading: member.WhileLeading,
	}
	if a.cfg.Webhooks.Allow.Any() {
		a.backend.webhooks, err = member.OpenWebhooks(ctx, a.store.Registry.Webhooks())
	}
	return err
}
