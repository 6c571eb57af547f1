// Package poll keeps HTTP filters. A filter is a walker at rest in a Store: it
// costs nothing until it is polled, and then walks from where it was.
package poll

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver/stream"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/streams/match"
)

// Store keeps filters' records, as registry.Filters documents: an absent filter
// gives registry.ErrNotFound, and a stale revision registry.ErrConflict.
type Store interface {
	Create(ctx context.Context, id string, request, state []byte) error
	Request(ctx context.Context, id string) ([]byte, error)
	State(ctx context.Context, id string) (state []byte, revision uint64, err error)
	Move(ctx context.Context, id string, state []byte, revision uint64, durable bool) error
	Delete(ctx context.Context, id string, revision uint64) error
	Each(ctx context.Context, visit func(id string, state []byte, revision uint64)) error
}

// ErrNotFound says that the owner has no filter with that ID.
var ErrNotFound = errors.New("filter not found")

// Config is what Filters is made of.
type Config struct {
	Store Store
	// Shared says that other servers move the same filters, perhaps to blocks
	// that this one has yet to see.
	Shared  bool
	Hub     *stream.Hub
	Guard   *quota.Guard
	Metrics *metrics.Metrics
}

// Filters is a server's HTTP filters. It is safe for concurrent use: of two
// polls at once, one moves the filter and the other starts again from there.
type Filters struct {
	Config
	// firstExpiry is the soonest that a sweep could find an idle filter.
	firstExpiry time.Time

	mu     sync.Mutex
	known  map[stream.ID]*known
	sweeps int
	// since is when the store was last out of reach. Idle time counts from no earlier.
	since time.Time
}

// New returns the filters in cfg.Store. Run keeps count of them.
func New(cfg Config) *Filters {
	return &Filters{Config: cfg, known: make(map[stream.ID]*known), since: time.Now()}
}

// Create stores w, which was made from params, as a filter of owner's.
func (f *Filters) Create(ctx context.Context, owner string, w *stream.Walker, params [][]byte) (stream.ID, error) {
	request, err := newStoredRequest(w.Stream, params)
	if err != nil {
		return stream.ID{}, err
	}
	id := stream.NewID()
	if err := f.admit(id, &w.Request); err != nil {
		return id, err
	}
	state := storedState{Owner: owner, Entries: uint32(w.Entries), Polled: uint64(time.Now().UnixNano())}
	state.save(w)
	if err := f.Store.Create(ctx, id.String(), encode(request), encode(state)); err != nil {
		f.forget(id)
		return id, fmt.Errorf("storing the filter: %w", err)
	}
	return id, nil
}

// Remove uninstalls a filter.
func (f *Filters) Remove(ctx context.Context, owner string, id stream.ID) error {
	return f.with(ctx, owner, id, func(_ storedState, revision uint64) error { return f.delete(ctx, id, revision) })
}

// Poll moves a filter on, from cursor if that isn't nil, and returns what it passed.
func (f *Filters) Poll(ctx context.Context, owner string, id stream.ID, cursor *string) (results [][]byte, err error) {
	err = f.with(ctx, owner, id, func(state storedState, revision uint64) error {
		w, err := f.walker(ctx, id, &state, cursor)
		if err != nil {
			return err
		}
		if results, err = f.walk(ctx, w); err != nil {
			return err
		}
		moved, now := state, uint64(time.Now().UnixNano())
		if moved.save(w); moved == state && now < state.Polled+uint64(f.grain()) {
			return nil
		}
		moved.Polled = now
		// A move that passed nothing may be lost: making it again repeats nothing.
		return f.Store.Move(ctx, id.String(), encode(moved), revision, len(results) > 0 || cursor != nil)
	})
	return results, err
}

// with calls change with a filter's state, again for as long as others get there first.
func (f *Filters) with(ctx context.Context, owner string, id stream.ID, change func(storedState, uint64) error) error {
	for {
		state, revision, err := f.load(ctx, id)
		if err == nil && state.Owner != owner {
			return ErrNotFound
		}
		if err == nil {
			err = change(state, revision)
		}
		switch {
		case err == nil, errors.As(err, new(*api.Error)):
			return err
		case errors.Is(err, registry.ErrNotFound):
			return ErrNotFound
		case ctx.Err() != nil:
			return ctx.Err()
		case !errors.Is(err, registry.ErrConflict):
			f.pardon() // the poll could not be recorded, through no fault of the client's
			return err
		}
	}
}

func (f *Filters) load(ctx context.Context, id stream.ID) (storedState, uint64, error) {
	raw, revision, err := f.Store.State(ctx, id.String())
	if err != nil {
		return storedState{}, 0, err
	}
	state, err := decode[storedState](raw)
	if err == nil && f.expired(&state) {
		if err = f.expire(ctx, id, revision); err == nil {
			err = registry.ErrNotFound
		}
	}
	return state, revision, err
}

func (f *Filters) walker(ctx context.Context, id stream.ID, state *storedState, cursor *string) (*stream.Walker, error) {
	request := f.parsed(id)
	if request == nil {
		raw, err := f.Store.Request(ctx, id.String())
		if err != nil {
			return nil, err
		}
		stored, err := decode[storedRequest](raw)
		if err != nil {
			return nil, err
		}
		// It passed the limits of its day.
		parsed, _, err := match.Parse(stored.Stream, match.Polled, stored.Params, math.MaxInt32)
		if err != nil {
			return nil, fmt.Errorf("the filter's stored request: %w", err)
		}
		request = &parsed
		f.remember(id, int(request.Entries), request)
	}
	w := &stream.Walker{Request: *request}
	if err := state.restore(w); err != nil {
		return nil, err
	}
	if cursor != nil {
		if err := w.Seek(*cursor); err != nil {
			return nil, err
		}
	}
	if cursor != nil || f.Shared {
		return w, f.Hub.Reach(ctx, w.Position.Block)
	}
	return w, nil
}

const (
	// walkTime bounds one poll of a filter that is far behind and matches
	// little. The next poll goes on from where it stopped.
	walkTime = 5 * time.Second
	// envelope is room for what a reply has around its items.
	envelope = 128
)

// walk leaves trouble to the next poll if there is something to deliver first.
func (f *Filters) walk(ctx context.Context, w *stream.Walker) ([][]byte, error) {
	out := stream.Batch{MaxItems: f.Guard.PollItems, MaxBytes: f.Guard.PollBytes - envelope}
	for began := time.Now(); !out.Full && time.Since(began) < walkTime; {
		arrived, err := f.Hub.Advance(ctx, w, nil, &out)
		switch {
		case ctx.Err() != nil: // nobody is left to read the reply
			return nil, ctx.Err()
		case err != nil && len(out.Results) == 0:
			return nil, err
		case err != nil, arrived != nil:
			return out.Results, nil
		}
	}
	return out.Results, nil
}
