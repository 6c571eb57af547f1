// Package lists keeps clients' address lists: in memory to be looked up, and on disk as a snapshot and
// the edits since. It knows an owner only as a string, and never talks to a node, a client or NATS.
package lists

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/store/kv"
)

// Store is one server's copy of the lists. It is safe for concurrent use, but takes
// changes in whatever order they come: an Order decides that.
//
// Lock order: snapshotting, writing, then the State's and the sets' own.
type Store struct {
	state *State
	disk  *disk
	log   *slog.Logger

	snapshotting, writing sync.Mutex
	changed               chan struct{}
}

// Open opens the lists in dir, or creates it. A removed address is kept for walks back for at least retain.
func Open(dir string, retain time.Duration, opts kv.Options) (*Store, error) {
	s := &Store{state: newState(retain), log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler)), changed: make(chan struct{}, 1)}
	var err error
	if s.disk, err = openDisk(dir, opts, s.state); err != nil {
		return nil, err
	}
	s.state.forget(time.Now())
	s.changed <- struct{}{} // a snapshot may have been cut short
	return s, nil
}

// Health returns nil, or what is wrong with the store and how to repair it.
func (s *Store) Health() error { return s.disk.Health() }

// Close closes the store. Nothing else may be using it.
func (s *Store) Close() error { return s.disk.Close() }

// Version returns which edits the lists have had.
func (s *Store) Version() Version { return s.state.Version() }

// Total returns what all the lists hold.
func (s *Store) Total() Usage { return s.state.Total() }

// Apply makes an edit. It is on disk before any reader can see it.
func (s *Store) Apply(r *Record) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.disk.append(r); err != nil {
		return err
	}
	s.state.Apply(r)
	select {
	case s.changed <- struct{}{}:
	default:
	}
	return nil
}

// Snapshot returns records that make the lists out of none. No edit may be made until they have been read.
func (s *Store) Snapshot() iter.Seq[*Record] { return s.state.snapshot() }

// Export visits records that make the lists, as they are at some moment before it returns, out of none. Edits go on meanwhile.
func (s *Store) Export(visit func(raw []byte) error) error {
	s.snapshotting.Lock() // so that the edits stay on disk
	defer s.snapshotting.Unlock()
	s.writing.Lock()
	records, first := s.state.snapshot(), s.disk.nextEdit
	s.writing.Unlock()
	for r := range records {
		if err := visit(r.Encode()); err != nil {
			return err
		}
	}
	s.writing.Lock()
	end := s.disk.nextEdit
	s.writing.Unlock()
	return s.disk.eachEdit(first, end, visit)
}

// NewState returns a state with no lists, to be filled for Replace or Merge.
func (s *Store) NewState() *State { return newState(s.state.retain) }

// Replace gives the store other's lists in place of its own, whole or not at all. It takes other over.
func (s *Store) Replace(ctx context.Context, other *State) error {
	return s.install(ctx, other, func() {})
}

// Merge is Replace that keeps the store's own lists and addresses too. It counts as an edit by this server.
func (s *Store) Merge(ctx context.Context, other *State) error {
	return s.install(ctx, other, func() {
		version := other.Version().with(s.Version()...).next(s.disk.Writer)
		for r := range s.state.snapshot() {
			if other.Apply(r); r.Op == Add {
				other.find(r.Name, r.Owner).id = r.ID // so that its subscribers go on
			}
		}
		other.setVersion(version)
	})
}

func (s *Store) install(ctx context.Context, other *State, prepare func()) error {
	s.snapshotting.Lock()
	defer s.snapshotting.Unlock()
	s.writing.Lock()
	defer s.writing.Unlock()
	prepare()
	sum, err := s.disk.writeSnapshot(ctx, other.snapshot(), s.disk.nextEdit)
	if err == nil {
		s.disk.snapshotWeight, s.disk.editWeight = sum, 0
		s.state.become(other)
	}
	return err
}

// Run forgets old removals, and writes a snapshot when that is worth it, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	ticker := time.NewTicker(time.Minute)
	defer ticker.Stop()
	for changed := s.changed; ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case now := <-ticker.C:
			s.writing.Lock()
			s.state.forget(now)
			s.writing.Unlock()
		}
		changed = s.changed
		if err := s.compact(ctx, s.disk.worthCompacting); err != nil && ctx.Err() == nil {
			s.log.Warn("cannot compact the lists; will try again", "err", err)
			changed = nil
		}
	}
}

// compact writes a snapshot if worth says so of its size. Edits go on meanwhile.
func (s *Store) compact(ctx context.Context, worth func(size int) bool) error {
	s.snapshotting.Lock()
	defer s.snapshotting.Unlock()
	s.writing.Lock()
	if !worth(s.Total().Bytes()) {
		s.writing.Unlock()
		return nil
	}
	records, firstEdit, replaced := s.state.snapshot(), s.disk.nextEdit, s.disk.editWeight
	s.writing.Unlock()

	sum, err := s.disk.writeSnapshot(ctx, records, firstEdit)
	if err == nil {
		s.writing.Lock()
		defer s.writing.Unlock()
		s.disk.snapshotWeight, s.disk.editWeight = sum, s.disk.editWeight-replaced
	}
	return err
}
