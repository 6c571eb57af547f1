package walk

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

// Consumer says where a subscriber's position is kept, and when it moves.
type Consumer interface {
	// Load waits until the subscriber can take more, and returns a walker at the position that is kept.
	Load(ctx context.Context) (*Walker, error)
	// Commit takes what the walker has passed, which may be nothing, and keeps its new position.
	Commit(ctx context.Context, w *Walker, results []Result) error
}

// Budget bounds one Deliver.
type Budget struct {
	// Items, Bytes and Receiver bound the results, as they do a Batch.
	Items, Bytes int
	Receiver     Receiver
	// Time is how long to go on for. With zero it is one turn, which lasts until Commit has returned; that may then not wait.
	Time time.Duration
	// Client is whose turns it takes.
	Client *fair.Client
	// Grow, unless nil, is told the results' bytes after each turn, and may wait. Its error ends the walk, and nothing is committed.
	Grow func(bytes int) error
}

// Deliver walks a consumer on, until it arrives or the budget is spent. If it has
// arrived, Deliver returns the view in which it has. A walk that can't go on first
// commits all that came before, and leaves the error to the next Deliver.
func (r *Router) Deliver(ctx context.Context, c Consumer, budget Budget) (arrived *journal.View, err error) {
	w, err := c.Load(ctx)
	if err != nil {
		return nil, err
	}
	out := Batch{MaxItems: budget.Items, MaxBytes: budget.Bytes, Receiver: budget.Receiver}
	var turn *fair.Turn
	defer func() { turn.Release() }()
	for deadline := time.Now().Add(budget.Time); ; {
		if turn, err = r.Cores.Acquire(ctx, budget.Client); err != nil {
			return nil, err
		}
		if arrived, err = r.advance(ctx, w, turn, &out); budget.Time > 0 {
			turn.Release()
		}
		if errors.Is(err, errListsBehind) {
			turn.Release()
			err = r.awaitListsFor(ctx, budget, &out)
		}
		if budget.Grow != nil {
			if err := budget.Grow(out.bytes); err != nil {
				return nil, err
			}
		}
		if arrived != nil || err != nil || out.full || !time.Now().Before(deadline) {
			break
		}
	}
	if ctx.Err() != nil { // nobody is left to take the results
		return nil, ctx.Err()
	}
	if err != nil {
		if w.markEnd(&out); len(out.Results) == 0 {
			return nil, err
		}
	} else if arrived == nil && budget.Time > 0 && !out.full {
		// Or a subscriber who goes on from its last cursor would search the same blocks again.
		if route, _ := r.Route(w.Target(), w.Position); route.settled {
			w.markEnd(&out)
		}
	}
	return arrived, c.Commit(ctx, w, out.Results)
}

// awaitListsFor waits for as long as it takes, unless there is something to send or a request to answer.
func (r *Router) awaitListsFor(ctx context.Context, budget Budget, out *Batch) error {
	switch {
	case budget.Time > 0:
		return r.AwaitEdits(ctx)
	case len(out.Results) > 0:
		return nil
	}
	return r.Lists.Await(ctx, time.Now())
}

// advance adds what lies ahead of w to out, until out is full or a time slice is over.
func (r *Router) advance(ctx context.Context, w *Walker, turn *fair.Turn, out *Batch) (arrived *journal.View, _ error) {
	out.full = out.Receiver != nil && !out.Receiver.Ready() // others may have had its room during the wait for the turn
	for began := time.Now(); !out.full && time.Since(began) < fair.TimeSlice; {
		route, err := r.Route(w.Target(), w.Position)
		if err = cmp.Or(w.Lists.Check(), err); err != nil {
			return nil, err
		}
		if now := time.Now(); w.MarkerDue(now) && (route.settled || w.Markers.Opening && !w.Position.IsFuture()) {
			w.mark(out, marker(w.Stream, w.Position), now)
			continue
		}
		if route.Move == nil {
			if route.settled && !w.markArrival(out) {
				break
			}
			return route.View, nil
		}
		switch err := r.move(ctx, w, route, turn, out); {
		case errors.Is(err, errPending):
			return route.View, nil
		case err != nil && !errors.Is(err, ErrStale):
			return nil, err
		}
	}
	return nil, nil
}

// move makes as much of a route's move as out has room for.
func (r *Router) move(ctx context.Context, w *Walker, route Route, turn *fair.Turn, out *Batch) error {
	if r.AwaitLists(ended, w.Target(), route) != nil { // it has a turn, and so may not wait
		return errListsBehind
	}
	d, err := r.readFor(w, route)
	if err != nil {
		return err
	}
	matches, known := d.Known(&w.Request)
	if !known {
		if matches, err = d.Match(&w.Request, d.All.Indexes, func() error { return turn.Yield(ctx) }); err != nil {
			return err
		}
	}
	w.Take(d, matches.Indexes, out, time.Now())
	return nil
}

// readFor reads a move's block for one walker, and no more of it than that needs.
func (r *Router) readFor(w *Walker, route Route) (*Delivery, error) {
	if passed, err := r.passOver(w, route); err != nil {
		return nil, err
	} else if passed != nil {
		return emptyDelivery(w.Stream, *passed), nil
	}
	move := *route.Move
	move.empty = move.empty || move.back && !w.Form.Has(streams.IncludeRemoved)
	d, err := r.read(w.Stream, route.View, move, w.Filter == nil && !move.back)
	if err == nil && d.Lacks != 0 && w.NeedsAny(d.Lacks) {
		return nil, r.gap(w, route)
	}
	return d, err
}
