package lists

import (
	"context"
	"sync"
	"time"
)

// Order puts the changes of a Store in one order, which in a cluster is that of every server.
type Order interface {
	// Await returns once the store has every edit that was acknowledged, at any server, before that time.
	// With a context that has ended, it says whether the store is known to have them.
	Await(ctx context.Context, before time.Time) error
	// Commit calls prepare when the store is up to date, perhaps more than once, and
	// makes the edit that it returns, unless that is nil. No other change comes between.
	Commit(ctx context.Context, prepare func() (*Record, error)) error
	// Merge is the store's, for every server.
	Merge(ctx context.Context, other *State) error
}

// Alone returns the Order of a server that is in no cluster.
func Alone(s *Store) Order { return &alone{store: s} }

type alone struct {
	store *Store
	mu    sync.Mutex
}

func (*alone) Await(context.Context, time.Time) error { return nil }

func (a *alone) Commit(_ context.Context, prepare func() (*Record, error)) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	r, err := prepare()
	if r == nil {
		return err
	}
	return a.store.Apply(r)
}

func (a *alone) Merge(ctx context.Context, other *State) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.store.Merge(ctx, other)
}
