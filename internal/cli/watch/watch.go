// Package watch prints what happens to some addresses, one line for each thing.
// It reaches the server only through package client, as any other program would.
package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/retry"
)

// Config says what to watch and how to print it.
type Config struct {
	URL       string
	Addresses []common.Address
	// FromBlock and Finality are as in client.Options.
	FromBlock *uint64
	Finality  client.Finality

	// Out gets the lines. Notes gets what is said about the watch itself, such
	// as a lost connection; nil means Out, or nowhere with JSON.
	Out, Notes io.Writer
	// JSON prints each notification as it was sent.
	JSON, Color bool
	// Names are printed in place of addresses.
	Names map[common.Address]string
	// ShowRequests prints the requests that asked for the streams, as notes.
	ShowRequests bool
	// Started is called once nothing that happens can be missed.
	Started func()
}

// Run prints until ctx ends, and then returns nil, or until a stream fails for good.
func Run(ctx context.Context, cfg Config) error {
	err := run(ctx, cfg)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func run(ctx context.Context, cfg Config) error {
	if len(cfg.Addresses) == 0 {
		return errors.New("no address to watch")
	}
	c := client.New(cfg.URL)
	w := &watcher{cfg: cfg, out: newPrinter(cfg), starting: 2}
	provided, err := w.accountStatus(ctx, c)
	if err != nil {
		return err
	}

	filter := client.Activity(cfg.Addresses...)
	switch {
	case provided.Source == "off":
		w.starting = 1
		w.out.note("Showing receipts only, as this server has no account changes: " + provided.Reason)
	case !provided.Preimages:
		filter.Keys = nil
		w.out.note("Not showing storage slots, as this server has no preimages: " + provided.Reason)
	}

	receipts, updates := make(chan entry, mergeBuffer), make(chan entry, mergeBuffer)
	group, streamCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return forward(streamCtx, c.Receipts(streamCtx, client.Involving(cfg.Addresses...), w.options(receiptStream, "receipts")), receipts, receiptEntry)
	})
	if provided.Source == "off" {
		close(updates)
	} else {
		group.Go(func() error {
			return forward(streamCtx, c.AccountUpdates(streamCtx, filter, w.options(updateStream, "account updates")), updates, updateEntry)
		})
	}
	group.Go(func() error { return merge(receipts, updates, w.out.print) })
	return group.Wait()
}

// accountStatus waits for a server that has just started to choose its source.
func (w *watcher) accountStatus(ctx context.Context, c *client.Client) (api.AccountStatus, error) {
	for asked := 1; ; asked++ {
		status, err := c.Status(ctx)
		if rpc, ok := errors.AsType[*api.Error](err); ok && rpc.Code == api.CodeMethodNotFound {
			return api.AccountStatus{}, errors.New("this URL is a plain node: run `ethpush serve --upstream` on it, and watch that")
		}
		if err != nil {
			return api.AccountStatus{}, fmt.Errorf("%w; check --url, and that ethpush is running there", err)
		}
		if status.AccountUpdates.Source != "" {
			return status.AccountUpdates, nil
		}
		if asked == 30 {
			w.out.note("Waiting for the server, which has yet to choose its source of account changes.")
		}
		if err := retry.Sleep(ctx, 100*time.Millisecond); err != nil {
			return api.AccountStatus{}, err
		}
	}
}

// The streams, in the order in which their requests are shown.
const (
	receiptStream = iota
	updateStream
)

// watcher reports when the two streams start, reconnect and resume.
type watcher struct {
	cfg Config
	out *printer

	mu       sync.Mutex
	starting int // streams that have yet to start
	requests [2][]byte
}

func (w *watcher) options(stream int, name string) client.Options {
	var started, lost bool
	var request []byte
	start := func() {
		if !started {
			started = true
			w.start(stream, request)
		}
	}
	return client.Options{
		FromBlock:  w.cfg.FromBlock,
		Finality:   w.cfg.Finality,
		OnProgress: func(api.Progress) { start() },
		OnSubscribe: func(accepted []byte) {
			request = accepted
			if w.cfg.FromBlock != nil {
				start() // a block that is yet to come has no marker
			}
			if lost {
				lost = false
				w.out.note("Resumed the " + name + " where they left off.")
			}
		},
		OnRetry: func(err error) {
			if !lost {
				lost = true
				w.out.note(fmt.Sprintf("Reconnecting for the %s: %v", name, err))
			}
		},
	}
}

func (w *watcher) start(stream int, request []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests[stream] = request
	if w.starting--; w.starting > 0 {
		return
	}
	for _, request := range w.requests {
		if w.cfg.ShowRequests && request != nil {
			w.out.note("→ " + string(request) + "\n")
		}
	}
	if w.cfg.Started != nil {
		w.cfg.Started()
	}
}
