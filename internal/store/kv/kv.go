// Package kv is the Pebble database under the journal and under the registry.
// It checks a database's format, and turns each failure of the disk into an error
// that says how to repair it. It knows nothing of what the records mean.
package kv

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Kind describes one sort of database.
type Kind struct {
	// Name is what messages call it.
	Name string
	// Format is the version of the keys and records that this release writes.
	Format uint32
	// Repair says what to do once it is damaged.
	Repair string
	// NotFound is what Get returns for a key that isn't there.
	NotFound error
}

// Options are a database's surroundings. The zero value works.
type Options struct {
	Log *slog.Logger
	// FS replaces the file system, to keep a database in memory or to inject faults.
	FS vfs.FS
	// ManualCompaction has files rewritten only by Compact, which may use all the space that there is.
	ManualCompaction bool
}

// DB is safe for concurrent use. Write to it only by the methods that this package gives it.
type DB struct {
	*pebble.DB
	// Found is the format that the database had when it was opened.
	Found uint32

	kind Kind
	dir  string
	opts Options
	health
}

// FormatKey holds the format, in 4 bytes, big-endian.
var FormatKey = []byte("mformat")

// Open opens the database in dir. If there is none, it creates one with the records that seed adds.
func Open(dir string, kind Kind, opts Options, seed func(*pebble.Batch)) (*DB, error) {
	opts.Log, opts.FS = cmp.Or(opts.Log, slog.New(slog.DiscardHandler)), cmp.Or(opts.FS, vfs.Default)
	db := &DB{kind: kind, dir: dir, opts: opts, health: health{stuck: make(chan struct{})}}
	if err := opts.FS.MkdirAll(dir, 0o750); err != nil {
		return nil, db.cannot("create the data folder for", err)
	}
	err := db.await(func() (err error) {
		db.DB, err = pebble.Open(dir, db.pebbleOptions())
		return err
	})
	if err != nil {
		return nil, db.explainOpen(err)
	}
	switch db.Found, err = Get(db, db, FormatKey, decodeFormat); {
	case errors.Is(err, kind.NotFound):
		err = db.create(seed)
	case db.Found > kind.Format:
		err = fmt.Errorf("the %s in %s has format %d, and this ethpush reads up to %d; upgrade ethpush or choose another --data-dir",
			kind.Name, dir, db.Found, kind.Format)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func (db *DB) pebbleOptions() *pebble.Options {
	opts := &pebble.Options{
		FS: haltingFS{db.opts.FS, db},
		// This version tells a damaged log from one that a crash cut short.
		FormatMajorVersion: pebble.FormatWALSyncChunks,
		MemTableSize:       2 << 20,
		// Each compaction rewrites the newest part of the journal's transaction index,
		// and Open waits for one that is due. So let eight flushes gather, not two.
		L0CompactionThreshold:       16,
		L0StopWritesThreshold:       64,
		DisableAutomaticCompactions: db.opts.ManualCompaction,
		Logger:                      pebbleLog{db},
		EventListener: &pebble.EventListener{
			DataCorruption:  func(info pebble.DataCorruptionInfo) { _ = db.unreadable(info.Details) },
			FlushEnd:        db.flushEnded,
			BackgroundError: func(err error) { db.opts.Log.Debug(db.kind.Name+" upkeep failed", "err", err) },
		},
	}
	if !db.opts.ManualCompaction {
		opts.FS = sparingFS{opts.FS}
	}
	// Records are compressed already, or are mostly addresses.
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return opts
}

func (db *DB) explainOpen(err error) error {
	switch {
	case db.Stuck():
		return db.Health()
	// Pebble has no sentinel for a lock that this very process holds.
	case errors.Is(err, syscall.EAGAIN), err.Error() == "lock held by current process":
		return fmt.Errorf("the data folder %s is in use by another ethpush; stop that one or choose another --data-dir", db.dir)
	case isDamage(err):
		return db.Damaged(err)
	default:
		return db.cannot("open", err)
	}
}

func decodeFormat(b []byte) (uint32, error) {
	if len(b) != 4 {
		return 0, errors.New("its format record is malformed")
	}
	return binary.BigEndian.Uint32(b), nil
}

// SetFormat adds to batch that the database has this release's format.
func (db *DB) SetFormat(batch *pebble.Batch) {
	Set(batch, FormatKey, binary.BigEndian.AppendUint32(nil, db.kind.Format))
}

func (db *DB) create(seed func(*pebble.Batch)) error {
	used := false
	if err := db.Scan(nil, nil, func(_, _ []byte) bool { used = true; return false }); err != nil {
		return err
	}
	if used {
		return fmt.Errorf("%s holds a database that is not an ethpush %s; choose another --data-dir", db.dir, db.kind.Name)
	}
	db.Found = db.kind.Format
	err := db.WriteInReserve(func(batch *pebble.Batch) {
		db.SetFormat(batch)
		seed(batch)
	})
	if err != nil {
		return err
	}
	// Pebble writes a new store's first log in an older format, in which damage
	// passes for the end of the log. This starts the second.
	return db.Flush()
}

// Close closes the database. Nothing else may be using it.
func (db *DB) Close() error {
	if db.Stuck() {
		return nil // Pebble gave up in the middle of a write, and would wait for it forever
	}
	return db.guard(db.DB.Close)
}
