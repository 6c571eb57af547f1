package registry

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ethpush/ethpush/internal/store/kv"
)

// Filters stores HTTP filters: for each ID a request, which never changes, and
// a small state with a revision. It doesn't look inside either. A filter that
// isn't there gives ErrNotFound.
type Filters struct{ r *Registry }

// Filters returns the registry's HTTP filters.
func (r *Registry) Filters() Filters { return Filters{r} }

func recordKey(space byte, id string) []byte { return append([]byte{space}, id...) }

func withRevision(state []byte, revision uint64) []byte {
	return append(binary.BigEndian.AppendUint64(nil, revision), state...)
}

// ifAt calls write only if the filter has that revision.
func (f Filters) ifAt(ctx context.Context, id string, revision uint64, write func() error) error {
	mu := f.r.lock(id)
	mu.Lock()
	defer mu.Unlock()
	_, current, err := f.State(ctx, id)
	if err != nil {
		return err
	}
	if current != revision {
		return ErrConflict
	}
	return write()
}

// Create stores a new filter.
func (f Filters) Create(_ context.Context, id string, request, state []byte) error {
	return f.put(pebble.Sync, id, request, state, 1)
}

// Import stores a filter that was kept elsewhere, unless this registry has the
// same or a later revision of it. It is durable after Sync. Nothing may be polling it.
func (f Filters) Import(ctx context.Context, id string, request, state []byte, revision uint64) error {
	_, current, err := f.State(ctx, id)
	if errors.Is(err, ErrNotFound) || err == nil && current < revision {
		return f.put(pebble.NoSync, id, request, state, revision)
	}
	return err
}

func (f Filters) put(opts *pebble.WriteOptions, id string, request, state []byte, revision uint64) error {
	return f.r.db.Write(opts, func(batch *pebble.Batch) {
		kv.Set(batch, recordKey(requestSpace, id), request)
		kv.Set(batch, recordKey(stateSpace, id), withRevision(state, revision))
	})
}

// Request returns what a filter was created with.
func (f Filters) Request(_ context.Context, id string) ([]byte, error) {
	return kv.Get(f.r.db, f.r.db, recordKey(requestSpace, id), kv.Clone)
}

// State returns a filter's state and its revision.
func (f Filters) State(_ context.Context, id string) (state []byte, revision uint64, err error) {
	state, err = kv.Get(f.r.db, f.r.db, recordKey(stateSpace, id), func(b []byte) ([]byte, error) {
		if len(b) < 8 {
			return nil, errors.New("a filter's record is cut short")
		}
		revision = binary.BigEndian.Uint64(b)
		return bytes.Clone(b[8:]), nil
	})
	return state, revision, err
}

// Move replaces a filter's state if it still has that revision. Unless durable
// is set, a crash may take the filter back to its earlier state.
func (f Filters) Move(ctx context.Context, id string, state []byte, revision uint64, durable bool) error {
	return f.ifAt(ctx, id, revision, func() error {
		return f.r.db.Write(&pebble.WriteOptions{Sync: durable}, func(batch *pebble.Batch) {
			kv.Set(batch, recordKey(stateSpace, id), withRevision(state, revision+1))
		})
	})
}

// worthCompacting is the size of request whose space is worth rewriting a file for, on a full disk.
const worthCompacting = 64 << 10

// Delete removes a filter if it still has that revision, also when the disk is full.
func (f Filters) Delete(ctx context.Context, id string, revision uint64) error {
	db, request, size := f.r.db, recordKey(requestSpace, id), 0
	if db.NearlyFull() {
		size, _ = kv.Get(db, db, request, func(b []byte) (int, error) { return len(b), nil }) // or else it counts as small
	}
	err := f.ifAt(ctx, id, revision, func() error {
		return db.WriteInReserve(func(batch *pebble.Batch) {
			kv.Delete(batch, request)
			kv.Delete(batch, recordKey(stateSpace, id))
		})
	})
	if err == nil && size >= worthCompacting {
		_ = db.Reclaim(ctx, request, recordKey(stateSpace, id)) // the filter is gone either way
	}
	return err
}

// Each visits every filter. visit may not keep state.
func (f Filters) Each(_ context.Context, visit func(id string, state []byte, revision uint64)) error {
	return f.r.db.Scan([]byte{stateSpace}, []byte{stateSpace + 1}, func(key, value []byte) bool {
		if len(value) >= 8 { // State reports the damage to whoever asks for this one
			visit(string(key[1:]), value[8:], binary.BigEndian.Uint64(value))
		}
		return true
	})
}
