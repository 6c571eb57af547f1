// Package store opens a data folder, which holds the journal and the registry,
// and upgrades one that an earlier release left.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/store/lists"
	"github.com/ethpush/ethpush/internal/store/registry"
)

// Store is an open data folder.
type Store struct {
	Journal  *journal.Journal
	Registry *registry.Registry
	// Lists are in the registry's folder, but in a database of their own, so that no poll waits behind an import.
	Lists *lists.Store
}

// Open opens the data folder dir, or creates it. If a crash cuts an upgrade short, the next Open finishes it.
func Open(ctx context.Context, dir string, opts journal.Options) (*Store, error) {
	opts.FS = cmp.Or(opts.FS, vfs.Default)
	ballast := kv.Ballast{FS: opts.FS, Dir: opts.FS.PathJoin(dir, "ballast")}
	opts.FS = ballast.Guard()
	r, err := registry.Open(opts.FS.PathJoin(dir, "registry"), kv.Options{Log: opts.Log, FS: opts.FS})
	if err != nil {
		return nil, err
	}
	s, journalDir := &Store{Registry: r}, opts.FS.PathJoin(dir, "journal")
	if err = s.moveOldJournal(ctx, dir, journalDir, opts); err == nil {
		s.Journal, err = s.openJournal(ctx, journalDir, opts)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	s.Lists, err = lists.Open(opts.FS.PathJoin(dir, "registry", "lists"), cmp.Or(opts.Retain, journal.DefaultRetain), kv.Options{Log: opts.Log, FS: opts.FS})
	if err != nil {
		return nil, errors.Join(err, s.Journal.Close(), r.Close())
	}
	ballast.Allocate()
	return s, nil
}

func (s *Store) openJournal(ctx context.Context, dir string, opts journal.Options) (*journal.Journal, error) {
	j, err := journal.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	if err := j.Upgrade(ctx, s.Registry); err != nil {
		return nil, errors.Join(fmt.Errorf("moving the HTTP filters to the registry: %w", err), j.Close())
	}
	return j, nil
}

// moveOldJournal moves a journal that fills the data folder itself, as format 1's
// did, to a folder of its own. An empty one stays behind, so that an earlier
// release refuses the data folder instead of starting afresh in it.
func (s *Store) moveOldJournal(ctx context.Context, from, to string, opts journal.Options) (err error) {
	if found, err := pebble.Peek(from, opts.FS); err != nil {
		return kv.Cannot("list the files", from, err)
	} else if !found.Exists {
		return nil
	}
	_, err = opts.FS.Stat(to)
	copied := err == nil
	old, err := s.openJournal(ctx, from, opts)
	if copied && errors.Is(err, kv.ErrDamaged) {
		return nil // it has nothing left to give, and the advice to move it away would lose the registry
	}
	if err != nil {
		return err
	}
	if !old.View().Empty {
		if !copied {
			err = copyJournal(old, to, opts.FS)
		}
		if err == nil {
			err = old.Erase(ctx)
		}
	}
	if err = errors.Join(err, old.Close()); err != nil {
		return fmt.Errorf("moving the journal to %s: %w", to, err)
	}
	return nil
}

// copyJournal makes dir appear whole, or not at all.
func copyJournal(j *journal.Journal, dir string, fs vfs.FS) error {
	partial := dir + ".partial"
	if err := fs.RemoveAll(partial); err != nil {
		return err
	}
	if err := j.CopyTo(partial); err != nil {
		return err
	}
	if err := fs.Rename(partial, dir); err != nil {
		return err
	}
	parent, err := fs.OpenDir(fs.PathDir(dir))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// Health returns nil, or what is wrong with the data folder and how to repair it.
func (s *Store) Health() error {
	return cmp.Or(s.Journal.Health(), s.Registry.Health(), s.Lists.Health())
}

// Close closes the data folder. Nothing else may be using it.
func (s *Store) Close() error {
	return errors.Join(s.Journal.Close(), s.Registry.Close(), s.Lists.Close())
}
