// Package read delivers to reads, whose positions are kept by their callers. It stores nothing.
package read

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

const (
	// MaxWait is the longest that a read is held.
	MaxWait = time.Minute
	// MaxBytes bounds a reply, unless it has only one item.
	MaxBytes = 8 << 20
	// envelopeBytes is room for what a reply has around its items, with a last marker.
	envelopeBytes = 1 << 10
	searchTime    = 5 * time.Second
)

// Config is what reads are served with.
type Config struct {
	Router *walk.Router
	Hub    *fanout.Hub
	// MaxItems and MaxBytes are the operator's bounds on a reply.
	MaxItems, MaxBytes int
}

// Read is one call. It searches, and for as long as that finds nothing, may wait and search again.
type Read struct {
	Config
	client *fair.Client
	walker *walk.Walker
	limit  int

	// The rest is what the last Search found.
	results []walk.Result
	arrived *journal.View
}

// New returns the read of a walker that has been placed at start.
func New(cfg Config, client *fair.Client, w *walk.Walker, start streams.Start) *Read {
	// A read from a cursor goes on where another ended, which has had those markers.
	w.Markers.Opening = w.Markers.Opening && start.Cursor == nil
	w.Markers.Last, w.Markers.CatchingUp = time.Now().UnixNano(), false
	return &Read{Config: cfg, client: client, walker: w, limit: min(cmp.Or(start.Limit, cfg.MaxItems), cfg.MaxItems)}
}

// Search walks on, up to a page's limits. After an error it may be tried again. grow is as in walk.Budget.
func (r *Read) Search(ctx context.Context, grow func(bytes int) error) (err error) {
	r.arrived, err = r.Router.Deliver(ctx, (*consumer)(r), walk.Budget{
		Items: r.limit, Bytes: min(r.MaxBytes, MaxBytes) - envelopeBytes, Time: searchTime, Client: r.client, Grow: grow,
	})
	return err
}

// CanWait reports whether the search found nothing, in all that there is, and a later block might have something.
func (r *Read) CanWait() bool {
	if len(r.results) > 0 || r.arrived == nil {
		return false
	}
	to := r.walker.ToBlock
	return to == nil || to.Tag != streams.Numbered || walk.Searched(r.walker.Position, r.arrived) < to.Number
}

// Wait calls search each time that there may be something to find, until there is, or until ctx ends.
// A last search follows that, so search should have a context of its own.
func (r *Read) Wait(ctx context.Context, search func() error) (err error) {
	woken := make(chan struct{}, 1)
	watch := r.Hub.NewWatch(r.walker, r.client, func() { woken <- struct{}{} })
	defer watch.Close()
	for err == nil && ctx.Err() == nil && r.CanWait() {
		if watch.Begin(r.arrived) {
			stop := context.AfterFunc(ctx, watch.Wake)
			<-woken
			stop()
		}
		err = search()
	}
	return err
}

// Page returns the reply, and how many items it has.
func (r *Read) Page() (reply []byte, items int) {
	w, results := r.walker, r.results
	if marked := len(results) > 0 && !w.Markers.Moved && !w.Markers.Matched; !marked && len(results) < r.limit {
		if marker, ok := r.Router.MarkerAt(w); ok {
			results = append(results, marker)
		}
	}
	reply = walk.AppendResults([]byte(`{"items":`), results)
	reply = append(append(append(reply, `,"cursor":"`...), w.Cursor()...), '"')
	reply = streams.AppendUint(reply, `,"blockNumber":`, walk.Searched(w.Position, r.Router.Blocks.View()))
	return append(strconv.AppendBool(append(reply, `,"more":`...), r.arrived == nil), '}'), len(results)
}

// consumer walks a copy, so that a search that is given up leaves no trace.
type consumer Read

func (c *consumer) Load(context.Context) (*walk.Walker, error) { return new(*c.walker), nil }

func (c *consumer) Commit(_ context.Context, w *walk.Walker, results []walk.Result) error {
	*c.walker, c.results = *w, results
	return nil
}
