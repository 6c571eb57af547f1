package kv

import (
	"fmt"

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
