// Package poll delivers to HTTP filters, whose positions are kept in a Store. A
// filter costs nothing until it is polled, and then walks from where it was.
package poll

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/streams"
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

// Quota counts filters, each with so many entries, against a server's limits.
type Quota interface {
	// AddFilter counts one that is stored already, whatever the limits.
	AddFilter(m Maker, entries int)
	ReleaseFilter(m Maker, entries int)
	// FilterExpired notes that one was removed for going unpolled.
	FilterExpired(m Maker)
}

// Client is who asks for a new filter.
type Client interface {
	Tag() Tag
	// TakeFilter counts the filter in the Quota, or returns the refusal.
	TakeFilter(m Maker, entries int) error
}

// ErrNotFound says that the owner has no filter with that ID.
var ErrNotFound = errors.New("filter not found")

// Config is what Filters is made of.
type Config struct {
	Store Store
	// Shared says that other servers move the same filters, perhaps to blocks
	// that this one has yet to see.
	Shared bool
	Router *walk.Router
	Quota  Quota
	// Timeout is how long a filter may go unpolled.
	Timeout time.Duration
	// MaxItems and MaxBytes bound a poll's reply.
	MaxItems, MaxBytes int
}

// Filters is a server's HTTP filters. It is safe for concurrent use: of two
// polls at once, one moves the filter and the other starts again from there.
type Filters struct {
	Config
	// firstExpiry is the soonest that a sweep could find an idle filter.
	firstExpiry time.Time
	large       *largeWrites

	mu     sync.Mutex
	known  map[deliver.ID]*known
	sweeps int
	// parsedEntries counts the entries of the known filters whose requests are in memory.
	parsedEntries int
	// since is when the server was last away, or the store out of reach. Idle time counts from no earlier.
	since   time.Time
	lastNow time.Time
}

// New returns the filters in cfg.Store. Run keeps count of them.
func New(cfg Config) *Filters {
	return &Filters{Config: cfg, large: newLargeWrites(), known: make(map[deliver.ID]*known), since: time.Now()}
}

// Create stores w, which was made from params, as a filter of owner's.
func (f *Filters) Create(ctx context.Context, c Client, owner string, w *walk.Walker, params [][]byte) (deliver.ID, error) {
	id := newID(c.Tag())
	done, err := f.large.await(ctx, makerOf(id, owner), params)
	if err != nil {
		return id, err
	}
	defer done()
	stored, err := newStoredRequest(&w.Request, params)
	if err != nil {
		return id, err
	}
	request := encode(stored)
	state := storedState{Owner: owner, Entries: deliver.CountedEntries(w.Entries, request), Polled: uint64(time.Now().UnixNano())}
	state.save(w)
	if err := f.admit(c, id, &state); err != nil {
		return id, err
	}
	if err := f.Store.Create(ctx, id.String(), request, encode(state)); err != nil {
		f.forget(id)
		return id, fmt.Errorf("storing the filter: %w", err)
	}
	f.remember(id, &state, new(w.Request))
	return id, nil
}

// Remove uninstalls a filter.
func (f *Filters) Remove(ctx context.Context, owner string, id deliver.ID) error {
	return f.with(ctx, owner, id, func(_ storedState, revision uint64) error { return f.delete(ctx, id, revision) })
}

// with calls change with a filter's state, again for as long as others get there first.
func (f *Filters) with(ctx context.Context, owner string, id deliver.ID, change func(storedState, uint64) error) error {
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
			f.restartIdleTime() // the poll could not be recorded, through no fault of the client's
			return err
		}
	}
}

func (f *Filters) load(ctx context.Context, id deliver.ID) (storedState, uint64, error) {
	raw, revision, err := f.Store.State(ctx, id.String())
	if err != nil {
		return storedState{}, 0, err
	}
	state, err := decode[storedState](raw)
	if err == nil && f.expired(id, &state) {
		if err = f.expire(ctx, id, state.Owner, revision); err == nil {
			err = registry.ErrNotFound
		}
	}
	return state, revision, err
}

// request returns what a filter asks for, which is parsed once at each server while there is room to keep it.
func (f *Filters) request(ctx context.Context, p Poller, id deliver.ID, state *storedState) (*streams.Request, error) {
	if request := f.parsed(id); request != nil {
		return request, p.FindLists(ctx, request.Lists)
	}
	raw, err := f.Store.Request(ctx, id.String())
	if err != nil {
		return nil, err
	}
	stored, err := decode[storedRequest](raw)
	if err != nil {
		return nil, err
	}
	s := f.Router.Streams.ByID(stored.Stream)
	if s == nil {
		return nil, fmt.Errorf("the filter is of stream %d, which this server doesn't have; upgrade ethpush", stored.Stream)
	}
	request, _, err := f.Router.Parse(ctx, p.Turns, s, streams.Polled, stored.Params, math.MaxInt32) // it passed the limits of its day
	if err != nil {
		return nil, fmt.Errorf("the filter's stored request: %w", err)
	}
	if err := p.FindLists(ctx, request.Lists); err != nil {
		return nil, err
	}
	for i, l := range request.Lists {
		if i >= len(stored.Lists) || l.ID() != stored.Lists[i] {
			return nil, streams.ListNotFound(l.Name)
		}
	}
	f.remember(id, state, &request)
	return &request, nil
}
