package kv

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
)

// reserve is the disk space that a database leaves free. Pebble cannot go on
// after a failed write, so it is better to stop before one: that way writing
// resumes by itself once there is room.
const reserve = 64 << 20

// health records what has gone wrong with the disk.
type health struct {
	failure atomic.Pointer[error] // lasts until a restart
	needed  atomic.Uint64         // the free bytes that the last write needed, if it was refused for want of them
	stuck   atomic.Bool           // a write failed: Pebble may show it all the same, and may hold its own locks
}

// Health returns nil, or what is wrong with the database and how to repair it.
func (db *DB) Health() error {
	if err := db.failure.Load(); err != nil {
		return *err
	}
	if needed := db.needed.Load(); needed > 0 && !db.hasRoom(needed) {
		return db.full()
	}
	return nil
}

// Stuck reports whether a write has failed. Reads may show that write all the same.
func (db *DB) Stuck() bool { return db.stuck.Load() }

// hasRoom takes a file system that can't report its usage to have some.
func (db *DB) hasRoom(needed uint64) bool {
	usage, err := db.opts.FS.GetDiskUsage(db.dir)
	return err != nil || usage.AvailBytes >= needed
}

func (db *DB) full() error {
	return fmt.Errorf("the disk that holds %s is full; free some space or lower --retain", db.dir)
}

// ErrDamaged is in every error from Damaged.
var ErrDamaged = errors.New("damaged")

// Damaged records that the database contradicts itself, and returns the error to report.
func (db *DB) Damaged(cause error) error {
	detail, _, _ := strings.Cut(cause.Error(), "\n")
	return db.fail(fmt.Errorf("the %s in %s is %w (%s); %s", db.kind.Name, db.dir, ErrDamaged, detail, db.kind.Repair))
}

// Required reports the absence of a record that the other records promise.
func (db *DB) Required(err error, what string) error {
	if errors.Is(err, db.kind.NotFound) {
		return db.Damaged(fmt.Errorf("it has lost %s", what))
	}
	return err
}

func (db *DB) fail(err error) error {
	if db.failure.CompareAndSwap(nil, &err) {
		db.opts.Log.Error("the "+db.kind.Name+" has failed", "err", err)
	}
	return err
}

// Commit writes a batch, unless the database has failed or the disk is nearly full.
func (db *DB) Commit(batch *pebble.Batch, opts *pebble.WriteOptions) error {
	if err := db.failure.Load(); err != nil {
		return *err
	}
	if needed := reserve + uint64(batch.Len()); !db.hasRoom(needed) {
		db.needed.Store(needed)
		return db.full()
	}
	db.needed.Store(0)
	if err := catchPanic(func() error { return batch.Commit(opts) }); err != nil {
		return db.writeFailed(err)
	}
	if err := db.failure.Load(); err != nil && db.stuck.Load() { // Pebble has told Fatalf instead
		return *err
	}
	return nil
}

// writeFailed records that Pebble can't go on. The server can, to say what is wrong.
func (db *DB) writeFailed(cause error) error {
	defer db.stuck.Store(true)
	if errors.Is(cause, syscall.ENOSPC) {
		return db.fail(fmt.Errorf("%w, then restart", db.full()))
	}
	return db.fail(fmt.Errorf("cannot write the %s in %s (%w); check the disk, then restart", db.kind.Name, db.dir, cause))
}

// catchPanic turns one of Pebble's reactions to a failed write, a panic, into an error.
func catchPanic(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			if err, _ = cause.(error); err == nil {
				err = fmt.Errorf("%v", cause)
			}
		}
	}()
	return call()
}

// pebbleLog keeps Pebble's chatter out of the log.
type pebbleLog struct{ db *DB }

func (pebbleLog) Infof(string, ...any) {}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.db.opts.Log.Debug(l.db.kind.Name+" store", "err", fmt.Sprintf(format, args...))
}

// Fatalf is the other reaction. It may come on one of Pebble's own goroutines,
// where a panic would end the process, so it returns: nothing more will be written.
func (l pebbleLog) Fatalf(format string, args ...any) {
	cause := fmt.Errorf(format, args...)
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			cause = err
		}
	}
	_ = l.db.writeFailed(cause)
}
