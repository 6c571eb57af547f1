// Package journal keeps on disk a tree of immutable blocks, their account
// changes, a few pointers into that tree, and the HTTP filters. It never talks
// to a node or a client.
package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ethpush/ethpush/internal/metrics"
)

// Format is the version of the keys and records that this release writes.
const Format = 1

// DefaultRetain is how far back blocks are kept unless Options says otherwise.
const DefaultRetain = 24 * time.Hour

// ErrNotFound says that the journal doesn't hold what was asked for.
var ErrNotFound = errors.New("not in the journal")

// Options are a journal's settings. The zero value works.
type Options struct {
	// Retain counts back from the head's timestamp.
	Retain  time.Duration
	Log     *slog.Logger
	Metrics *metrics.Metrics
	// FS replaces the file system, to keep a journal in memory or to inject faults.
	FS vfs.FS
}

// Journal is safe for concurrent use. Lock order: writing, then canon.
type Journal struct {
	dir   string
	opts  Options
	db    *pebble.DB
	cache *cache
	health

	writing sync.Mutex // one Apply at a time
	// canon is held for writing from an update's commit until its view is
	// published, so that Hold sees neither half an update nor one that is not
	// yet on disk.
	canon sync.RWMutex
	view  atomic.Pointer[View]

	filterLocks [64]sync.Mutex
}

// Open opens the journal in dir, or creates it.
func Open(dir string, opts Options) (*Journal, error) {
	if opts.Retain == 0 {
		opts.Retain = DefaultRetain
	}
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	if opts.Metrics == nil {
		opts.Metrics = metrics.New()
	}
	if opts.FS == nil {
		opts.FS = vfs.Default
	}
	j := &Journal{dir: dir, opts: opts, cache: newCache()}
	if err := opts.FS.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("cannot create the data folder: %w; choose another with --data-dir", err)
	}
	err := j.survive(func() (err error) {
		j.db, err = pebble.Open(dir, j.pebbleOptions())
		return err
	})
	if err != nil {
		return nil, j.explainOpen(err)
	}
	if err := j.load(); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (j *Journal) pebbleOptions() *pebble.Options {
	opts := &pebble.Options{
		FS: j.opts.FS,
		// This version tells a damaged log from one that a crash cut short.
		FormatMajorVersion: pebble.FormatWALSyncChunks,
		MemTableSize:       2 << 20,
		// Each compaction rewrites the newest part of the transaction index, and
		// Open waits for one that is due. So let eight flushes gather, not two.
		L0CompactionThreshold: 16,
		L0StopWritesThreshold: 64,
		Logger:                pebbleLog{j},
		EventListener: &pebble.EventListener{
			DataCorruption:  func(info pebble.DataCorruptionInfo) { _ = j.Damaged(info.Details) },
			BackgroundError: func(err error) { j.opts.Log.Debug("journal upkeep failed", "err", err) },
		},
	}
	// Records are compressed already.
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return opts
}

func (j *Journal) explainOpen(err error) error {
	switch {
	// Pebble has no sentinel for a lock that this very process holds.
	case errors.Is(err, syscall.EAGAIN), err.Error() == "lock held by current process":
		return fmt.Errorf("the data folder %s is in use by another ethpush; stop that one or choose another --data-dir", j.dir)
	case errors.Is(err, syscall.ENOSPC):
		return j.full()
	case errors.Is(err, syscall.EACCES), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("cannot write to the data folder: %w; fix its permissions or choose another --data-dir", err)
	default:
		return j.Damaged(err)
	}
}

// load checks the format and reads the pointers.
func (j *Journal) load() error {
	format, err := get(j, j.db, formatKey, func(b []byte) (uint32, error) {
		if len(b) != 4 {
			return 0, errors.New("its format record is malformed")
		}
		return binary.BigEndian.Uint32(b), nil
	})
	view := &View{Empty: true}
	switch {
	case errors.Is(err, ErrNotFound):
		return j.create(view)
	case err != nil:
		return err
	case format > Format:
		return fmt.Errorf("the journal in %s has format %d, and this ethpush reads up to %d; upgrade ethpush or choose another --data-dir",
			j.dir, format, Format)
	}
	if view, err = get(j, j.db, viewKey, decodeView); err != nil {
		return j.required(err, "its pointers")
	}
	j.publish(view)
	return nil
}

func (j *Journal) create(view *View) error {
	used := false
	err := j.scan(j.db, nil, nil, func(_, _ []byte) bool { used = true; return false })
	if err != nil {
		return err
	}
	if used {
		return fmt.Errorf("%s holds a database that is not an ethpush journal; choose another --data-dir", j.dir)
	}
	batch := j.db.NewBatch()
	defer batch.Close()
	set(batch, formatKey, binary.BigEndian.AppendUint32(nil, Format))
	if err := j.commitView(batch, view); err != nil {
		return err
	}
	// Pebble writes a new store's first log in an older format, in which damage
	// passes for the end of the log. This starts the second.
	return j.db.Flush()
}

// Bind ties the journal to a chain, for good.
func (j *Journal) Bind(chainID uint64) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	view := *j.View()
	if view.ChainID == chainID {
		return nil
	}
	if view.ChainID != 0 {
		return fmt.Errorf("the journal in %s is of chain %d, but the upstream is on chain %d; check --upstream or choose another --data-dir",
			j.dir, view.ChainID, chainID)
	}
	view.ChainID = chainID
	batch := j.db.NewBatch()
	defer batch.Close()
	return j.commitView(batch, &view)
}

// Close closes the journal. Nothing else may be using it.
func (j *Journal) Close() error {
	if j.stuck.Load() {
		return nil // Pebble gave up in the middle of a write, and would wait for it forever
	}
	return j.survive(j.db.Close)
}
