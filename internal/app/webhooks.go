package app

import (
	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/store/lists"
)

// openWebhooks is needed also where they are off, since those that are stored keep their lists, and are in a backup.
func (a *App) openWebhooks(router *walk.Router, hub *fanout.Hub, addressLists *lists.Lists) (*webhook.Webhooks, error) {
	local, shared := a.store.Registry.Webhooks(), a.backend.webhooks
	cfg := webhook.Config{
		Options: a.cfg.Webhooks, Registry: local, Store: local, Router: router, Hub: hub, Lists: addressLists,
		Client: a.guard.ClientOf, HostConnections: a.guard.Max(quota.WebhookConnections), Version: a.cfg.Version, Log: a.cfg.Log, Metrics: a.metrics,
	}
	if shared != nil {
		cfg.Store, cfg.Leader = shared, shared
	}
	webhooks, err := webhook.Open(cfg)
	if err == nil && shared != nil {
		a.background(shared.Run)
	}
	return webhooks, err
}
