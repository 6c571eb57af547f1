// Package client follows and reads an ethpush server's receipts, account updates, transfers
// and logs, and edits the lists of addresses that their filters can name.
//
// A stream is a loop. When its connection breaks it reconnects and resumes just
// after the last item that the loop's body finished with, so nothing is lost
// or repeated. The connection is read only when the loop asks for an item: a
// slow body falls behind, and the server's journal is its buffer.
//
// The package imports nothing of the server.
package client

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/ethpush/ethpush/api"
)

// Client says which servers to use, and how. It holds no connection: each
// stream has its own. It is safe for concurrent use once its fields are set.
type Client struct {
	// URLs are servers of one chain, tried in turn. A stream subscribes over
	// ws:// and wss://, and over http:// and https:// makes reads that wait.
	URLs []string
	// Header goes with each request, as for an API key.
	Header http.Header
	// HTTPClient makes the requests. Nil means http.DefaultClient. A read waits
	// for 20 seconds, or for half of this client's timeout if that is less.
	HTTPClient *http.Client
	// PollInterval is the pause after an empty poll of a server that has no reads, or
	// whose reads don't wait. Zero means one second.
	PollInterval time.Duration
}

// New returns a Client for the given servers.
func New(urls ...string) *Client { return &Client{URLs: urls} }

// Receipts streams the receipts that match filter. See Options for how a
// stream starts and ends.
func (c *Client) Receipts(ctx context.Context, filter ReceiptFilter, opts Options) iter.Seq2[*api.Receipt, error] {
	return items[api.Receipt](ctx, c, filter, opts)
}

// AccountUpdates streams the changes that filter selects. See Options for how
// a stream starts and ends.
func (c *Client) AccountUpdates(ctx context.Context, filter AccountFilter, opts Options) iter.Seq2[*api.AccountUpdate, error] {
	return items[api.AccountUpdate](ctx, c, filter, opts)
}

// Status returns the status of the first server that answers.
func (c *Client) Status(ctx context.Context) (*api.Status, error) {
	servers, err := c.servers()
	if err != nil {
		return nil, err
	}
	for _, server := range servers {
		var status api.Status
		if err = server.callOnce(ctx, &status, "ethpush_status"); err == nil {
			return &status, nil
		}
	}
	return nil, err
}

func items[T any](ctx context.Context, c *Client, filter streamFilter, opts Options) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		err := c.follow(ctx, filter, opts, func(m message) (bool, error) {
			if m.progress != nil {
				if opts.OnProgress != nil {
					opts.OnProgress(*m.progress)
				}
				return true, nil
			}
			item := new(T)
			if err := json.Unmarshal(m.raw, item); err != nil {
				return false, fmt.Errorf("decoding the notification at cursor %s: %w", m.cursor, err)
			}
			return yield(item, nil), nil
		})
		if err != nil {
			yield(nil, err)
		}
	}
}
