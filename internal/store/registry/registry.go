// Package registry keeps what users store, and the chain can't give back: their
// HTTP filters and webhooks. It is apart from the journal so that the journal can be thrown
// away. It doesn't look inside the records, and never talks to a node or a client.
package registry

import (
	"errors"
	"hash/crc32"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ethpush/ethpush/internal/store/kv"
)

// The keys of format 1:
//
//	f id      an HTTP filter's revision, in 8 bytes, big-endian, and its state
//	g id      an HTTP filter's request
//	m name    the format
//	w key     a webhook's record: its version, in 8 bytes, big-endian, and its value
const (
	stateSpace   = 'f'
	requestSpace = 'g'
	webhookSpace = 'w'
)

var (
	// ErrNotFound says that the registry doesn't hold what was asked for.
	ErrNotFound = errors.New("not in the registry")
	// ErrConflict says that a record has changed since it was read.
	ErrConflict = errors.New("the record has changed")
)

var kind = kv.Kind{
	Name: "registry", Format: 1, NotFound: ErrNotFound,
	Repair: "put back a copy of that folder, or move it away and restart, after which clients must make their HTTP filters and webhooks again",
}

// Registry is safe for concurrent use.
type Registry struct {
	db *kv.DB
	// locks are many so that different records can share a sync of the disk.
	locks [256]sync.Mutex

	webhookChanged func(Record)
}

// lock returns the lock of a record.
func (r *Registry) lock(key string) *sync.Mutex {
	return &r.locks[crc32.ChecksumIEEE([]byte(key))%uint32(len(r.locks))]
}

// Open opens the registry in dir, or creates it.
func Open(dir string, opts kv.Options) (*Registry, error) {
	db, err := kv.Open(dir, kind, opts, func(*pebble.Batch) {})
	if err != nil {
		return nil, err
	}
	return &Registry{db: db, webhookChanged: func(Record) {}}, nil
}

// Health returns nil, or what is wrong with the registry and how to repair it.
func (r *Registry) Health() error { return r.db.Health() }

// Sync makes every write so far durable.
func (r *Registry) Sync() error { return r.db.Write(pebble.Sync, r.db.SetFormat) }

// Close closes the registry. Nothing else may be using it.
func (r *Registry) Close() error { return r.db.Close() }
