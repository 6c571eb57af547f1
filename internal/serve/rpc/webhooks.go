package rpc

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/streams"
)

// withWebhooks keeps a method to the callers who may manage, on a server whose webhooks are on.
func withWebhooks(m method) method {
	return managing(func(h *handler, ctx context.Context, r *request) ([]byte, error) {
		if !h.server.Webhooks.Allow.Any() {
			return nil, api.Errorf(api.CodeUnsupported, "webhooks are off; the operator can turn them on with --webhook-allow")
		}
		return m(h, ctx, r)
	})
}

func (h *handler) webhookCaller() webhook.Caller {
	return webhook.Caller{Owners: h.Client.ListOwners(), Turns: h.Client.Turns(), Admit: h.Client.AdmitWebhook}
}

func (h *handler) createWebhook(ctx context.Context, r *request) ([]byte, error) {
	args, err := r.args(1)
	if err != nil {
		return nil, err
	}
	var (
		n     webhook.New
		url   *string
		inner = &request{method: "request"}
		d     = optional(args, 0)
	)
	_, err = streams.Object(d, streams.Named("webhook"), []string{"url", "request", "secret"}, func(at *streams.Path) (err error) {
		switch {
		case at.Key() == "url":
			url, err = streams.String(d, at)
		case at.Key() == "secret":
			n.Secret, err = streams.String(d, at)
		case d.Next() == jx.Array:
			inner.params = rawValue(d)
		default:
			err = streams.Mistyped(d, at, "the params of eth_subscribe, as a list")
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case url == nil:
		return nil, streams.Invalid(streams.Named("url"), "missing")
	case inner.params == nil:
		return nil, streams.Invalid(streams.Named("request"), `missing; give the params of eth_subscribe, such as ["transfers", {}]`)
	}
	s, params, err := h.pulledStream(inner, "webhook")
	if err != nil {
		return nil, err
	}
	n.URL, n.Params = *url, params
	if n.Walker, _, err = h.startWalker(ctx, s, streams.Polled, params); err != nil {
		return nil, err
	}
	return marshal(h.server.Webhooks.Create(ctx, h.webhookCaller(), n))
}

func marshal(w *api.Webhook, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(w)
}

// webhookArgs returns a webhook's ID as it is stored, and the parameter after it.
func (r *request) webhookArgs(most int) (id string, next *jx.Decoder, _ error) {
	args, err := r.args(most)
	if err == nil {
		id, err = stringArg(args, 0, "id")
	}
	parsed, _ := deliver.ParseID(id) // what is no ID is no webhook's
	return parsed.String(), optional(args, 1), err
}

func (h *handler) updateWebhook(ctx context.Context, r *request) ([]byte, error) {
	id, d, err := r.webhookArgs(2)
	if err != nil {
		return nil, err
	}
	var c webhook.Change
	_, err = streams.Object(d, streams.Named("change"), []string{"url", "paused", "cursor", "fromBlock", "rotateSecret"}, func(at *streams.Path) (err error) {
		switch at.Key() {
		case "url":
			c.URL, err = streams.String(d, at)
		case "paused":
			c.Paused = new(bool)
			*c.Paused, err = streams.Bool(d, at)
		case "cursor":
			c.Move.Cursor, err = streams.String(d, at)
		case "fromBlock":
			c.Move.FromBlock = new(streams.BlockName)
			*c.Move.FromBlock, err = streams.AnyBlock(d, at)
		case "rotateSecret":
			c.RotateSecret, err = streams.Bool(d, at)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return marshal(h.server.Webhooks.Update(ctx, h.webhookCaller(), id, c))
}

func (h *handler) deleteWebhook(ctx context.Context, r *request) ([]byte, error) {
	id, _, err := r.webhookArgs(1)
	if err == nil {
		err = h.server.Webhooks.Delete(ctx, h.webhookCaller(), id)
	}
	return []byte("true"), err
}

func (h *handler) getWebhooks(ctx context.Context, r *request) ([]byte, error) {
	if _, err := r.args(0); err != nil {
		return nil, err
	}
	return h.fillInSlot(ctx, r, func(grow func(int) error) ([]byte, error) {
		var e jx.Encoder
		e.ArrStart()
		err := h.server.Webhooks.Each(ctx, h.webhookCaller(), func(w *api.Webhook) error {
			turn, err := h.server.Router.Cores.Acquire(ctx, h.Client.Turns())
			if err != nil {
				return err
			}
			defer turn.Release()
			raw, err := json.Marshal(w)
			e.Raw(raw)
			return cmp.Or(err, grow(len(e.Bytes())))
		})
		e.ArrEnd()
		return e.Bytes(), err
	})
}
