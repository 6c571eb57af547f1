package kv

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// reserve is the disk space that a database leaves free. Pebble cannot go on
// after a failed write, so it is better to stop before one: that way writing
// resumes by itself once there is room. Only freeing space may use the reserve.
const reserve = 64 << 20

// hasRoom takes a file system that can't report its usage to have some.
func hasRoom(fs vfs.FS, dir string, needed uint64) bool {
	usage, err := fs.GetDiskUsage(dir)
	return err != nil || usage.AvailBytes >= needed
}

// NearlyFull reports whether writes in dir are refused for want of space, or soon may be.
func NearlyFull(fs vfs.FS, dir string) bool { return !hasRoom(fs, dir, 2*reserve) }

// NearlyFull reports that of the database's own folder.
func (db *DB) NearlyFull() bool { return NearlyFull(db.opts.FS, db.dir) }

func full(dir string) error {
	return fmt.Errorf("the disk that holds %s is full; free some space or lower --retain", dir)
}

// Reclaim gives back the bytes of a large record that has been deleted, along with a small one. If there is no
// room to rewrite their files, it cuts them out instead, so that each file goes with its last record.
func (db *DB) Reclaim(ctx context.Context, large, small []byte) error {
	after := func(key []byte) []byte { return append(slices.Clip(key), 0) }
	// Pebble's own compactions go first, and one that keeps failing never gives way.
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	// The small one too, since an earlier cut may have left it as the last part of a large file.
	if hasRoom(db.opts.FS, db.dir, reserve/2) && db.Compact(brief, large, after(large)) == nil && db.Compact(brief, small, after(small)) == nil {
		return nil
	}
	if err := db.Excise(ctx, large, after(large)); err != nil {
		return err
	}
	return db.Excise(ctx, small, after(small))
}

// sparingFS keeps compactions from the end of the reserve. One that can't finish would
// use up the disk, and the ballast too, under the small writes that are freeing space.
type sparingFS struct{ vfs.FS }

func (fs sparingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == "pebble-compaction" && !hasRoom(fs, fs.PathDir(name), reserve/4) {
		time.Sleep(50 * time.Millisecond) // Pebble tries again at once
		return nil, syscall.ENOSPC
	}
	return fs.FS.Create(name, category)
}

// Commit writes a batch, unless the database has failed or the write would use the reserve.
func (db *DB) Commit(batch *pebble.Batch, opts *pebble.WriteOptions) error {
	if needed := reserve + uint64(batch.Len()); db.failure.Load() == nil && !hasRoom(db.opts.FS, db.dir, needed) {
		db.needed.Store(needed)
		return full(db.dir)
	}
	db.needed.Store(0)
	return db.commit(batch, opts)
}

// WriteInReserve is a durable Write that a full disk doesn't refuse, for the few bytes that it takes to free more.
func (db *DB) WriteInReserve(fill func(*pebble.Batch)) error {
	batch := db.NewBatch()
	defer db.Discard(batch)
	fill(batch)
	return db.commit(batch, pebble.Sync)
}

func (db *DB) commit(batch *pebble.Batch, opts *pebble.WriteOptions) error {
	if err := db.failure.Load(); err != nil {
		return *err
	}
	if err := db.guard(func() error { return batch.Commit(opts) }); err != nil {
		db.writeFailed(err)
		return db.Health()
	}
	return nil
}
