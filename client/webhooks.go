package client

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
)

// Filter is the filter of any stream, such as a TransferFilter.
type Filter interface{ streamFilter }

// WebhookOptions say where a webhook starts and how far it goes. The zero value
// starts at the head, follows it, and reports removals.
type WebhookOptions struct {
	// Secret is "whsec_" and then 24 to 64 bytes in base64. If it is empty, the server makes one.
	Secret string

	// ProgressInterval asks for progress markers, and is the least time between them while nothing
	// matches, or EveryBlock. Zero asks for none, so that a quiet webhook sends nothing.
	ProgressInterval time.Duration

	// These are as in Options.
	Cursor                          string
	FromBlock                       *uint64
	FromTime                        time.Time
	Finality                        Finality
	IgnoreRemoved, IncludeTimestamp bool
}

func (o WebhookOptions) wire() wireOptions {
	wire := Options{
		FromBlock: o.FromBlock, FromTime: o.FromTime, Finality: o.Finality,
		IgnoreRemoved: o.IgnoreRemoved, IncludeTimestamp: o.IncludeTimestamp, ProgressInterval: o.ProgressInterval,
	}.wire(o.Cursor)
	if o.ProgressInterval == 0 { // the server keeps the position, so no marker is needed for that
		wire.Progress = nil
	}
	return wire
}

// WebhookChange is what UpdateWebhook changes. It leaves alone what is zero.
type WebhookChange struct {
	URL    string
	Paused *bool
	// Cursor or FromBlock moves the webhook, to replay or to skip. What it then sends has new message IDs.
	Cursor    string
	FromBlock *uint64
	// RotateSecret makes a new secret, which the result has. The old one signs too for 24 hours.
	RotateSecret bool
}

// CreateWebhook has the server post what filter selects to url. The result has the secret, which is not shown again.
//
// The call goes to the first server that is up, and is never repeated, since two webhooks would send each
// item twice. After [ErrOutcomeUnknown], look for the webhook with GetWebhooks.
func (c *Client) CreateWebhook(ctx context.Context, url string, filter Filter, opts WebhookOptions) (*api.Webhook, error) {
	req, err := filter.request()
	if err != nil {
		return nil, err
	}
	return c.createWebhook(ctx, url, append([]any{req.stream}, req.params(opts.wire())...), opts.Secret)
}

// CreateRawWebhook is CreateWebhook for the params of eth_subscribe, such as another webhook's Request.
func (c *Client) CreateRawWebhook(ctx context.Context, url string, request json.RawMessage, secret string) (*api.Webhook, error) {
	if !json.Valid(request) {
		return nil, errors.New(`the request is not JSON: want the params of eth_subscribe, such as ["transfers", {}]`)
	}
	return c.createWebhook(ctx, url, request, secret)
}

func (c *Client) createWebhook(ctx context.Context, url string, request any, secret string) (*api.Webhook, error) {
	return callOne[*api.Webhook](ctx, c, "ethpush_createWebhook", struct {
		URL     string `json:"url"`
		Request any    `json:"request"`
		Secret  string `json:"secret,omitempty"`
	}{url, request, secret})
}

// GetWebhooks returns this client's webhooks, without their secrets.
func (c *Client) GetWebhooks(ctx context.Context) ([]api.Webhook, error) {
	return callAny[[]api.Webhook](ctx, c, "ethpush_getWebhooks")
}

// UpdateWebhook changes a webhook, and returns it.
//
// A move or a rotation is never repeated, and so may end in [ErrOutcomeUnknown]: a second move would replay
// once more, and a first rotation that came late would outdate the secret that the second returned.
func (c *Client) UpdateWebhook(ctx context.Context, id string, change WebhookChange) (*api.Webhook, error) {
	call := callAny[*api.Webhook]
	if change.Cursor != "" || change.FromBlock != nil || change.RotateSecret {
		call = callOne[*api.Webhook]
	}
	return call(ctx, c, "ethpush_updateWebhook", id, struct {
		URL          string          `json:"url,omitempty"`
		Paused       *bool           `json:"paused,omitempty"`
		Cursor       string          `json:"cursor,omitempty"`
		FromBlock    *hexutil.Uint64 `json:"fromBlock,omitempty"`
		RotateSecret bool            `json:"rotateSecret,omitempty"`
	}{change.URL, change.Paused, change.Cursor, (*hexutil.Uint64)(change.FromBlock), change.RotateSecret})
}

// DeleteWebhook deletes a webhook. If a server fails after it has done so, the next one reports that the webhook is not found.
func (c *Client) DeleteWebhook(ctx context.Context, id string) error {
	_, err := callAny[bool](ctx, c, "ethpush_deleteWebhook", id)
	return err
}
