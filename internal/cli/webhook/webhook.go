// Package webhook manages and prints a server's webhooks, and receives one's messages.
// It reaches the server only through package client, as any other program would.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/cli/call"
)

// Command says which server to ask, and where to print.
type Command struct {
	URL string
	// Out gets the results, and Notes what is said about them.
	Out, Notes io.Writer
}

// New is what a webhook is made of: a Request, or else Transfers and Options. Options.Secret goes with either.
type New struct {
	To        string
	Request   json.RawMessage
	Transfers client.TransferFilter
	Options   client.WebhookOptions
}

// Add makes a webhook, and prints it. That shows the secret only if the server made it.
func (c Command) Add(ctx context.Context, n New) error {
	hook, err := ask(ctx, c, "see `ethpush webhook` before you add it again", func(server *client.Client) (*api.Webhook, error) {
		if n.Request != nil {
			return server.CreateRawWebhook(ctx, n.To, n.Request, n.Options.Secret)
		}
		return server.CreateWebhook(ctx, n.To, n.Transfers, n.Options)
	})
	if err != nil {
		return err
	}
	if n.Options.Secret != "" {
		hook.Secret = ""
	}
	return c.print(hook)
}

// Update changes a webhook, and prints it.
func (c Command) Update(ctx context.Context, id string, change client.WebhookChange) error {
	unsure := "see `ethpush webhook show` before you move it again"
	if change.RotateSecret {
		unsure = "rotate it again within 24 hours, to get a secret that you know"
	}
	hook, err := ask(ctx, c, unsure, func(server *client.Client) (*api.Webhook, error) { return server.UpdateWebhook(ctx, id, change) })
	if err != nil {
		return err
	}
	return c.print(hook)
}

// Delete deletes a webhook.
func (c Command) Delete(ctx context.Context, id string) error {
	if _, err := ask(ctx, c, "", func(server *client.Client) (any, error) { return nil, server.DeleteWebhook(ctx, id) }); err != nil {
		return err
	}
	_, err := fmt.Fprintf(c.Out, "%s: deleted\n", id)
	return err
}

// Show prints a webhook.
func (c Command) Show(ctx context.Context, id string) error {
	hooks, err := c.all(ctx)
	if err != nil {
		return err
	}
	for _, hook := range hooks {
		if hook.ID == id {
			return c.print(&hook)
		}
	}
	return errors.New(api.WebhookNotFound)
}

// Table prints a line for each webhook.
func (c Command) Table(ctx context.Context) error {
	hooks, err := c.all(ctx)
	if err != nil {
		return err
	}
	return printTable(c.Out, hooks)
}

func (c Command) all(ctx context.Context) ([]api.Webhook, error) {
	return ask(ctx, c, "", func(server *client.Client) ([]api.Webhook, error) { return server.GetWebhooks(ctx) })
}

// ask retries a failure that may pass, but never what may have taken effect. Then it adds the advice unsure.
func ask[T any](ctx context.Context, c Command, unsure string, try func(*client.Client) (T, error)) (result T, _ error) {
	var last error
	err := call.Retry(ctx, c.URL, func() error {
		if result, last = try(client.New(c.URL)); errors.Is(last, client.ErrOutcomeUnknown) {
			return errors.New(last.Error()) // without its code, which would have it retried
		}
		return last
	})
	switch {
	case err == nil:
		return result, nil
	case errors.Is(last, client.ErrOutcomeUnknown):
		err = fmt.Errorf("%w; %s", err, unsure)
	}
	return result, errors.New(printable(err.Error()))
}
