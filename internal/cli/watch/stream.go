package watch

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/cli/call"
)

// The streams' names, in notes and in a cursor file.
const (
	receiptStream  = "receipts"
	updateStream   = "account updates"
	transferStream = "transfers"
)

// stream is a subscription that is yet to be made. Its run passes each item to send, until either fails.
type stream struct {
	name string
	run  func(ctx context.Context, opts client.Options, send func(entry) error) error
}

// chooseStreams asks only for what the server provides, and says what it leaves out. Receipts come first.
func (w *watcher) chooseStreams(provided api.AccountStatus) []stream {
	if w.cfg.Transfers {
		return []stream{w.transfers(provided.Reason)}
	}
	involving, ofLists := client.Involving(w.cfg.Addresses...), client.InvolvingLists(w.cfg.Lists...)
	involving.Lists, involving.Matches = ofLists.Lists, append(involving.Matches, ofLists.Matches...)
	receipts := stream{receiptStream, func(ctx context.Context, opts client.Options, send func(entry) error) error {
		return forward(w.client.Receipts(ctx, involving, opts), receiptEntry, send)
	}}

	activity := client.Activity(w.cfg.Addresses...)
	activity.AccountLists, activity.KeyLists = w.cfg.Lists, w.cfg.Lists
	switch {
	case provided.Source == "off": // the cursor of the account updates waits for a run that has them
		w.out.note("Showing receipts only, as this server has no account changes: " + provided.Reason)
		return []stream{receipts}
	case !provided.Preimages && w.cursors.narrow():
		activity.Keys, activity.KeyLists = nil, nil
		w.out.note("Not showing storage slots, as this server has no preimages: " + provided.Reason)
	}
	return []stream{receipts, {updateStream, func(ctx context.Context, opts client.Options, send func(entry) error) error {
		return forward(w.client.AccountUpdates(ctx, activity, opts), updateEntry, send)
	}}}
}

// transfers takes only tokens from a server that refuses ether at the start. Its status doesn't say whether it will.
func (w *watcher) transfers(reason string) stream {
	return stream{transferStream, func(ctx context.Context, opts client.Options, send func(entry) error) error {
		filter := client.TransferFilter{Addresses: w.cfg.Addresses, Lists: w.cfg.Lists}
		accepted, onSubscribe := false, opts.OnSubscribe
		opts.OnSubscribe = func(request []byte) {
			if !accepted && filter.Kinds != nil {
				w.out.note("Showing token transfers only, as this server has no ether transfers: " + reason)
			}
			accepted = true
			onSubscribe(request)
		}
		err := forward(w.client.Transfers(ctx, filter, opts), transferEntry, send)
		if accepted || call.Code(err) != api.CodeUnsupported || !w.cursors.narrow() {
			return err
		}
		filter.Kinds = []api.TransferKind{api.KindERC20, api.KindERC721, api.KindERC1155}
		return forward(w.client.Transfers(ctx, filter, opts), transferEntry, send)
	}}
}

func forward[T any](items iter.Seq2[T, error], toEntry func(T) entry, send func(entry) error) error {
	for item, err := range items {
		if err == nil {
			err = send(toEntry(item))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// follow sends a stream's items and markers to out, which it closes. It notes each outage.
func (w *watcher) follow(ctx context.Context, s stream, out chan<- entry) error {
	defer close(out)
	send := func(e entry) error {
		e.stream, e.arrived = s.name, time.Now()
		select {
		case out <- e:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var request []byte
	var started, lost bool
	mark := func(cursor string) {
		e := entry{marker: true, cursor: cursor}
		if !started {
			started, e.request = true, request
		}
		_ = send(e) // it fails only once ctx has ended, which ends the stream too
	}

	opts := w.cursors.start(s.name)
	fixed := opts.Cursor != "" || opts.FromBlock != nil || !opts.FromTime.IsZero()
	opts.Finality, opts.WaitForServer = w.cfg.Finality, w.cfg.CursorFile != ""
	opts.OnProgress = func(p api.Progress) { mark(p.Cursor) }
	opts.OnSubscribe = func(accepted []byte) {
		if request = accepted; fixed {
			mark("") // a start within a block, or one that is yet to come, has no marker
		}
		if lost {
			lost = false
			w.out.note("Resumed the " + s.name + " where they left off.")
		}
	}
	opts.OnRetry = func(err error) {
		if !lost {
			lost = true
			w.out.note(fmt.Sprintf("Reconnecting for the %s: %v", s.name, err))
		}
	}
	return s.run(ctx, opts, send)
}
