// Package journal keeps on disk a tree of immutable blocks, their derived data,
// and a few pointers into that tree. All of it can be fetched again from the
// chain. It never talks to a node or a client.
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/store/kv"
)

// DefaultRetain is how far back blocks are kept unless Options says otherwise.
const DefaultRetain = 24 * time.Hour

// ErrNotFound says that the journal doesn't hold what was asked for.
var ErrNotFound = errors.New("not in the journal")

var kind = kv.Kind{
	Name: "journal", Format: 2, NotFound: ErrNotFound,
	Repair: "move that folder away and restart, with --start-block to fetch its blocks again",
}

// Options are a journal's settings. The zero value works.
type Options struct {
	// Retain counts back from the head's timestamp.
	Retain  time.Duration
	Log     *slog.Logger
	Metrics *metrics.Metrics
	// FS replaces the file system, to keep a journal in memory or to inject faults.
	FS vfs.FS
	// NoSummaries neither writes nor reads any, as earlier releases didn't. It is for comparisons.
	NoSummaries bool
}

// Journal is safe for concurrent use. Lock order: writing, then canon.
type Journal struct {
	dir   string
	opts  Options
	db    *kv.DB
	cache *cache

	writing sync.Mutex // one Apply at a time
	// canon is held for writing while a view is published, so that Hold
	// sees neither half an update nor one that is not yet on disk.
	canon       sync.RWMutex
	overwritten atomic.Pointer[overwritten]
	view        atomic.Pointer[View]
	// summarizedFrom changes under writing. See summaries.go.
	summarizedFrom atomic.Uint64
}

// Open opens the journal in dir, or creates it. One that an earlier release wrote needs Upgrade next.
// On a disk that is nearly full, it first gives back the space of the blocks beyond opts.Retain.
func Open(dir string, opts Options) (*Journal, error) {
	opts.Retain, opts.FS = cmp.Or(opts.Retain, DefaultRetain), cmp.Or(opts.FS, vfs.Default)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	if opts.Metrics == nil {
		opts.Metrics = metrics.New()
	}
	if kv.NearlyFull(opts.FS, dir) {
		j, err := openWith(dir, opts, true)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(j.freeSpace(context.Background()), j.Close()); err != nil {
			return nil, err
		}
	}
	return openWith(dir, opts, false)
}

func openWith(dir string, opts Options, manualCompaction bool) (*Journal, error) {
	db, err := kv.Open(dir, kind, kv.Options{Log: opts.Log, FS: opts.FS, ManualCompaction: manualCompaction}, func(batch *pebble.Batch) {
		kv.Set(batch, viewKey, encodeView(&View{Empty: true}))
	})
	if err != nil {
		return nil, err
	}
	view, err := kv.Get(db, db, viewKey, decodeView)
	if err != nil {
		return nil, errors.Join(db.Required(err, "its pointers"), db.Close())
	}
	j := &Journal{dir: dir, opts: opts, db: db, cache: newCache()}
	j.publish(view)
	from, err := j.findSummarizedFrom()
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	j.summarizedFrom.Store(from)
	return j, nil
}

// Bind ties the journal to a chain, for good.
func (j *Journal) Bind(chainID uint64) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	view := j.View()
	if view.ChainID == chainID {
		return nil
	}
	if view.ChainID != 0 {
		return fmt.Errorf("the journal in %s is of chain %d, but the upstream is on chain %d; check --upstream or choose another --data-dir",
			j.dir, view.ChainID, chainID)
	}
	e := j.newEdit()
	defer j.db.Discard(e.batch)
	e.ChainID = chainID
	return e.commit()
}

// Health returns nil, or what is wrong with the journal and how to repair it.
func (j *Journal) Health() error { return j.db.Health() }

// Damaged records that the journal contradicts itself, and returns the error to report.
func (j *Journal) Damaged(cause error) error { return j.db.Damaged(cause) }

// Close closes the journal. Nothing else may be using it.
func (j *Journal) Close() error { return j.db.Close() }
