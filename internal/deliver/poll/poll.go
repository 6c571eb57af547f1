package poll

import (
	"context"
	"time"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/streams"
)

const (
	// walkTime bounds one poll of a filter that is far behind and matches
	// little. The next poll goes on from where it stopped.
	walkTime = 5 * time.Second
	// envelopeBytes is room for what a reply has around its items.
	envelopeBytes = 128
)

// Poller is who polls.
type Poller struct {
	// Owner is the ID of its API key.
	Owner string
	Turns *fair.Client
	// FindLists gives each of a request's references the poller's list of that name, or checks that it has that one still.
	FindLists func(context.Context, streams.Lists) error
}

// Poll moves a filter on, from cursor if that isn't nil, and returns what it passed. grow is as in walk.Budget.
func (f *Filters) Poll(ctx context.Context, p Poller, id deliver.ID, cursor *string, grow func(bytes int) error) (results []walk.Result, err error) {
	err = f.with(ctx, p.Owner, id, func(state storedState, revision uint64) error {
		c := &consumer{filters: f, poller: p, id: id, state: state, revision: revision, cursor: cursor}
		_, err := f.Router.Deliver(ctx, c, walk.Budget{Items: f.MaxItems, Bytes: f.MaxBytes - envelopeBytes, Time: walkTime, Client: p.Turns, Grow: grow})
		results = c.results
		return err
	})
	return results, err
}

// consumer is one try at a poll. The position moves by compare-and-set, before the client has its reply.
type consumer struct {
	filters  *Filters
	poller   Poller
	id       deliver.ID
	state    storedState
	revision uint64
	cursor   *string
	results  []walk.Result
}

func (c *consumer) Load(ctx context.Context) (*walk.Walker, error) {
	f := c.filters
	request, err := f.request(ctx, c.poller, c.id, &c.state)
	if err != nil {
		return nil, err
	}
	w := &walk.Walker{Request: *request}
	if err := c.state.restore(w); err != nil {
		return nil, err
	}
	if c.cursor != nil {
		if err := f.Router.Seek(w, f.skipSearched(c.id, *c.cursor)); err != nil {
			return nil, err
		}
	}
	if c.cursor != nil || f.Shared {
		return w, f.Router.Reach(ctx, w.Position)
	}
	return w, nil
}

func (c *consumer) Commit(ctx context.Context, w *walk.Walker, results []walk.Result) error {
	c.results = results
	moved, now := c.state, uint64(time.Now().UnixNano())
	// A stored time that is ahead of this clock wraps around, and is replaced too.
	if moved.save(w); moved == c.state && now-c.state.Polled < uint64(c.filters.slack()) {
		return nil
	}
	moved.Polled = now
	if c.cursor != nil && len(results) == 0 {
		c.filters.noteSearched(c.id, *c.cursor, moved.Cursor)
	}
	// A move that passed nothing may be lost: making it again repeats nothing.
	return c.filters.Store.Move(ctx, c.id.String(), encode(moved), c.revision, len(results) > 0 || c.cursor != nil)
}
