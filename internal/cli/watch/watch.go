// Package watch prints what happens to some addresses, one line for each thing.
// It reaches the server only by its public API, as any other program would.
package watch

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/client"
)

// Config says what to watch and how to print it.
type Config struct {
	URL       string
	Addresses []common.Address
	// Lists name lists on the server, whose members are watched too.
	Lists []string
	// Transfers prints who paid whom, in place of receipts and account updates.
	Transfers bool
	// FromBlock, FromTime and Finality are as in client.Options.
	FromBlock *uint64
	FromTime  time.Time
	Finality  client.Finality
	// CursorFile keeps the position between runs. Once it exists, it overrides FromBlock and FromTime.
	CursorFile string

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

// watcher is one run. Each stream has a goroutine, and one more handles their entries.
type watcher struct {
	cfg     Config
	client  *client.Client
	out     *printer
	lookup  *lookup
	cursors *cursorFile

	streams  []stream
	requests map[string][]byte // of the streams that have started
}

// Run prints until ctx ends, and then returns nil, or until a stream fails for good.
func Run(ctx context.Context, cfg Config) (err error) {
	if len(cfg.Addresses)+len(cfg.Lists) == 0 {
		return errors.New("no address to watch")
	}
	w := &watcher{cfg: cfg, client: client.New(cfg.URL), out: newPrinter(cfg), requests: map[string][]byte{}}
	if w.cursors, err = openCursorFile(cfg); err != nil {
		return err
	}
	if err = w.run(ctx); ctx.Err() != nil {
		err = nil
	}
	if closeErr := w.cursors.close(); err == nil {
		return closeErr
	}
	return w.advise(err)
}

func (w *watcher) run(ctx context.Context) error {
	provided, err := w.awaitServer(ctx)
	if err != nil {
		return err
	}
	if w.lookup, err = newLookup(w.cfg.URL, w.out.note); err != nil {
		return err
	}
	w.streams = w.chooseStreams(provided)
	w.cursors.expect(w.streams, w.out.note)

	group, streamCtx := errgroup.WithContext(ctx)
	var inputs [2]chan entry
	for i, s := range w.streams {
		inputs[i] = make(chan entry, mergeBuffer)
		group.Go(func() error { return w.follow(streamCtx, s, inputs[i]) })
	}
	group.Go(func() error { return w.cursors.keepSaved(streamCtx) })
	group.Go(func() error { return merge(inputs[0], inputs[1], func(e entry) error { return w.handle(ctx, e) }) })
	return group.Wait()
}

// handle moves a stream's cursor only past what has been printed.
func (w *watcher) handle(ctx context.Context, e entry) error {
	if e.transfer != nil && !w.cfg.JSON {
		if e.details = w.lookup.details(ctx, e.transfer); ctx.Err() != nil {
			return ctx.Err() // the lookup was cut short
		}
	}
	if !e.marker {
		if err := w.out.print(e); err != nil {
			return err
		}
	}
	if e.cursor != "" {
		w.cursors.move(e.stream, e.cursor)
	}
	if e.request == nil {
		return nil
	}
	if w.requests[e.stream] = e.request; len(w.requests) < len(w.streams) {
		return nil
	}
	return w.announce()
}

// announce is called once, when every stream has started.
func (w *watcher) announce() error {
	if err := w.cursors.begin(); err != nil {
		return err
	}
	if w.cfg.ShowRequests {
		for _, s := range w.streams {
			w.out.note("→ " + string(w.requests[s.name]) + "\n")
		}
	}
	if w.cfg.Started != nil {
		w.cfg.Started()
	}
	return nil
}
