package walk

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

// Consumer says where a subscriber's position is kept, and when it moves.
type Consumer interface {
	// Load waits until the subscriber can take more, and returns a walker at the position that is kept.
	Load(ctx context.Context) (*Walker, error)
	// Commit takes what the walker has passed, which may be nothing, and keeps its
	// new position. The results' bytes are shared, and may not be modified.
	Commit(ctx context.Context, w *Walker, results [][]byte) error
}

// Budget bounds one Deliver.
type Budget struct {
	// Items and Bytes bound the results, except that one is always taken, however large.
	Items, Bytes int
	// Time is how long to go on for. With zero it is one time slice.
	Time time.Duration
	// Slots bounds the walks of the subscriber's client that read blocks at once. Nil sets no bound.
	Slots *semaphore.Weighted
	// Grow, unless nil, is told the results' bytes after each time slice. Its error ends the walk, and nothing is committed.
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
	out := Batch{MaxItems: budget.Items, MaxBytes: budget.Bytes}
	for deadline := time.Now().Add(budget.Time); ; {
		if arrived, err = r.advance(ctx, w, budget.Slots, &out); budget.Grow != nil {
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
	}
	return arrived, c.Commit(ctx, w, out.Results)
}

// timeSlice is how long one walk may keep its slot while others wait.
const timeSlice = 5 * time.Millisecond

// advance adds what lies ahead of w to out, until out is full or the time slice is over.
func (r *Router) advance(ctx context.Context, w *Walker, client *semaphore.Weighted, out *Batch) (arrived *journal.View, _ error) {
	var began time.Time
	for !out.full && (began.IsZero() || time.Since(began) < timeSlice) {
		route, err := r.Route(w.Target(), w.Position)
		if err != nil {
			return nil, err
		}
		if now := time.Now(); w.MarkerDue(now) && (route.settled || w.Markers.Opening && !w.Position.IsFuture()) {
			w.mark(out, marker(w.Stream, w.Position), now)
			continue
		}
		if route.Move == nil {
			return route.View, nil
		}
		if began.IsZero() {
			if err := r.acquire(ctx, client); err != nil {
				return nil, err
			}
			defer r.release(client)
			began = time.Now()
			continue // the route may have changed during the wait
		}
		switch d, err := r.readFor(w, route); {
		case errors.Is(err, ErrStale):
		case errors.Is(err, errPending):
			return route.View, nil
		case err != nil:
			return nil, err
		default:
			w.Take(d, d.All, out, time.Now())
		}
	}
	return nil, nil
}

// readFor reads a move's block for one walker, and no more of it than that needs.
func (r *Router) readFor(w *Walker, route Route) (*Delivery, error) {
	move := *route.Move
	move.empty = move.empty || move.back && !w.Form.Has(streams.IncludeRemoved)
	d, err := r.read(w.Stream, route.View, move, w.Filter == nil && !move.back)
	if err == nil && d.Lacks.Overlaps(w.Needs) {
		return nil, r.gap(w, route)
	}
	return d, err
}
