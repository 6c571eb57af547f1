package walk

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
)

// catchUpTimeout is how long a request waits for this server to catch up.
const catchUpTimeout = 5 * time.Second

// Parse is the stream's, in a turn of the client's if the parameters are long.
func (r *Router) Parse(ctx context.Context, client *fair.Client, s *streams.Stream, via streams.Transport, params [][]byte, maxEntries int) (streams.Request, streams.Start, error) {
	const long = 4 << 10
	if slices.ContainsFunc(params, func(param []byte) bool { return len(param) > long }) {
		turn, err := r.Cores.Acquire(ctx, client)
		if err != nil {
			return streams.Request{}, streams.Start{}, err
		}
		defer turn.Release()
	}
	return s.Parse(via, params, maxEntries)
}

// Start places a new subscriber of a client's. If its walk
// could not make a first move from there, Start returns that error instead.
func (r *Router) Start(ctx context.Context, request streams.Request, start streams.Start, client *fair.Client) (*Walker, error) {
	w := &Walker{Request: request}
	if start.Cursor != nil {
		if err := r.Seek(w, *start.Cursor); err != nil {
			return nil, err
		}
	}
	v := r.await(ctx, func(v *journal.View) bool { return !v.Empty && (w.Needs == 0 || v.Source.Name != "") })
	if v.Empty {
		return nil, errBehind("this server has no blocks yet")
	}
	err := cmp.Or(w.Stream.CheckSource(v.Source, w.Needs&^w.Optional), r.checkDepth(w.Finality.Depth))
	switch {
	case err != nil:
	case start.Cursor != nil:
		err = r.Reach(ctx, w.Position)
	default:
		w.Position, err = r.startPosition(w.Target(), start)
	}
	if err != nil {
		return nil, err
	}
	w.Markers.Opening, w.Markers.CatchingUp = w.Position.AtEnd(), w.WantsProgress
	return w, r.checkFirstMove(ctx, w, client)
}

// checkDepth refuses a finality whose blocks would be pruned before it reached them.
func (r *Router) checkDepth(depth uint64) error {
	if depth == 0 {
		return nil
	}
	v := r.Blocks.Hold()
	defer r.Blocks.Release()
	capacity, err := r.Blocks.Capacity(v)
	if err != nil || depth < capacity {
		return err
	}
	return api.Errorf(api.CodeInvalidParams, "finality: %d is too deep for this server, which retains about %d blocks; ask for less, or raise --retain",
		depth, capacity)
}

// Seek puts a walker at a cursor.
func (r *Router) Seek(w *Walker, cursor string) error {
	id, pos, err := ParseCursor(cursor)
	switch {
	case err != nil:
		return api.Errorf(api.CodeInvalidParams, "cursor: %v", err)
	case id != w.Stream.ID:
		name := "unknown"
		if other := r.Streams.ByID(id); other != nil {
			name = other.Name
		}
		return api.Errorf(api.CodeInvalidParams, "cursor: belongs to the %s stream, not to %s", name, w.Stream.Name)
	case pos != w.Position:
		// A cursor inside a block came from a match, so that block is due its marker.
		w.Position, w.Markers = pos, Markers{Last: w.Markers.Last, CatchingUp: w.Markers.CatchingUp, Matched: !pos.AtEnd()}
	}
	return nil
}

// checkFirstMove returns the error, if any, that the walk would meet at once.
func (r *Router) checkFirstMove(ctx context.Context, w *Walker, client *fair.Client) error {
	route, err := r.Route(w.Target(), w.Position)
	if err != nil || route.Move == nil || w.Needs == 0 {
		return err
	}
	turn, err := r.Cores.Acquire(ctx, client)
	if err != nil {
		return err
	}
	defer turn.Release()
	if _, err = r.readFor(w, route); errors.Is(err, errPending) || errors.Is(err, ErrStale) {
		return nil
	}
	return err
}

// startPosition returns the position before the start's block or time, or else after the block that the finality names.
func (r *Router) startPosition(t Target, start streams.Start) (chain.Position, error) {
	v := r.Blocks.Hold()
	defer r.Blocks.Release()
	if v.Empty {
		return chain.Position{}, errBehind("this server has no blocks yet")
	}
	final, err := t.final(v)
	switch {
	case err != nil:
		return chain.Position{}, err
	case start.FromTime != nil:
		return r.beforeTime(v, final, max(*start.FromTime, 1))
	case start.FromBlock == nil:
		return r.afterFinal(v, final)
	}
	first, err := named(v, *start.FromBlock)
	if err != nil {
		return chain.Position{}, err
	}
	before := max(first, 1) - 1 // genesis has no items
	if before > max(final, v.Base().Number) {
		return chain.Future(before), nil
	}
	return r.endOfCanonical(v, before)
}

// afterFinal returns the end of block final. If that is older than the journal, the subscriber waits
// for its finality to get there, and its first marker says where that is. It doesn't wait for blocks that will be pruned by then.
func (r *Router) afterFinal(v *journal.View, final uint64) (chain.Position, error) {
	if base := v.Base().Number; final < base {
		if capacity, err := r.Blocks.Capacity(v); err != nil || v.Head.Number-final < capacity {
			return chain.Future(base), err
		}
	}
	return r.endOfCanonical(v, final)
}

// Reach gives this server a little time to get the block of a position that another has named.
// It fails only if the server is still behind after that; it is for the walk to
// report a block that is pruned or will never be known.
func (r *Router) Reach(ctx context.Context, pos chain.Position) error {
	block := pos.Block
	decided := func(v *journal.View) bool {
		has, err := r.Blocks.Has(block)
		return has || err != nil || !v.Empty && block.Number < v.Oldest.Number
	}
	if pos.IsFuture() || decided(r.Blocks.View()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	high := func(v *journal.View) bool { return !v.Empty && block.Number <= v.Head.Number }
	v := r.await(ctx, func(v *journal.View) bool { return high(v) || decided(v) })
	// At a height that we have, it may be on a branch that we are about to hear of.
	if decided(v) || high(v) && r.caughtUp(ctx) == nil {
		return nil
	}
	return errBehind("this server has yet to reach block %d", block.Number)
}

// await returns the first view that is good, or the last after catchUpTimeout.
func (r *Router) await(ctx context.Context, good func(*journal.View) bool) *journal.View {
	v := r.Blocks.View()
	if good(v) {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	for ; !good(v); v = r.Blocks.View() {
		select {
		case <-v.Changed():
		case <-ctx.Done():
			return v
		}
	}
	return v
}
