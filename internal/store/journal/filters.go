package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/cockroachdb/pebble/v2"
)

// ErrConflict says that a filter has been moved since its state was read.
var ErrConflict = errors.New("the filter has moved")

// Filters stores HTTP filters: for each ID a request, which never changes, and
// a small state with a revision. It doesn't look inside either. A filter that
// isn't there gives ErrNotFound.
type Filters struct{ j *Journal }

// Filters returns the journal's HTTP filters. They outlive a Reset.
func (j *Journal) Filters() Filters { return Filters{j} }

func filterKey(space byte, id string) []byte { return append([]byte{space}, id...) }

func withRevision(state []byte, revision uint64) []byte {
	return append(binary.BigEndian.AppendUint64(nil, revision), state...)
}

func (f Filters) write(opts *pebble.WriteOptions, fill func(*pebble.Batch)) error {
	batch := f.j.db.NewBatch()
	defer batch.Close()
	fill(batch)
	return f.j.commit(batch, opts)
}

// writeAt writes only if the filter has that revision. The locks are many so
// that different filters can share a sync of the disk.
func (f Filters) writeAt(ctx context.Context, id string, revision uint64, opts *pebble.WriteOptions, fill func(*pebble.Batch)) error {
	mu := &f.j.filterLocks[crc32.ChecksumIEEE([]byte(id))%uint32(len(f.j.filterLocks))]
	mu.Lock()
	defer mu.Unlock()
	_, current, err := f.State(ctx, id)
	if err != nil {
		return err
	}
	if current != revision {
		return ErrConflict
	}
	return f.write(opts, fill)
}

// Create stores a new filter.
func (f Filters) Create(_ context.Context, id string, request, state []byte) error {
	return f.write(pebble.Sync, func(batch *pebble.Batch) {
		set(batch, filterKey(requestSpace, id), request)
		set(batch, filterKey(stateSpace, id), withRevision(state, 1))
	})
}

// Request returns what a filter was created with.
func (f Filters) Request(_ context.Context, id string) ([]byte, error) {
	return get(f.j, f.j.db, filterKey(requestSpace, id), clone)
}

// State returns a filter's state and its revision.
func (f Filters) State(_ context.Context, id string) (state []byte, revision uint64, err error) {
	state, err = get(f.j, f.j.db, filterKey(stateSpace, id), func(b []byte) ([]byte, error) {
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
	return f.writeAt(ctx, id, revision, &pebble.WriteOptions{Sync: durable}, func(batch *pebble.Batch) {
		set(batch, filterKey(stateSpace, id), withRevision(state, revision+1))
	})
}

// Delete removes a filter if it still has that revision.
func (f Filters) Delete(ctx context.Context, id string, revision uint64) error {
	return f.writeAt(ctx, id, revision, pebble.Sync, func(batch *pebble.Batch) {
		remove(batch, filterKey(requestSpace, id))
		remove(batch, filterKey(stateSpace, id))
	})
}

// Each visits every filter. visit may not keep state.
func (f Filters) Each(_ context.Context, visit func(id string, state []byte, revision uint64)) error {
	return f.j.scan(f.j.db, []byte{stateSpace}, []byte{stateSpace + 1}, func(key, value []byte) bool {
		if len(value) >= 8 { // State reports the damage to whoever asks for this one
			visit(string(key[1:]), value[8:], binary.BigEndian.Uint64(value))
		}
		return true
	})
}
