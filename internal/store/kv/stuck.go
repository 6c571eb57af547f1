package kv

import (
	"context"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble can't go on after a failed write, and expects the process to end. The
// server does go on, to say what is wrong. This file keeps the two apart.

// Stuck reports whether a write has failed. Reads may show that write all the same.
func (db *DB) Stuck() bool {
	select {
	case <-db.stuck:
		return true
	default:
		return false
	}
}

func (db *DB) writeFailed(cause error) {
	_ = db.fail(fmt.Errorf("%w, then restart", db.cannot("write", cause)))
	db.closeStuck.Do(func() { close(db.stuck) })
}

// halt stops the goroutine that it is called on, for good. A panic would end the process if that is
// one of Pebble's own, and after a return Pebble would carry on from a state that it knows to be wrong.
func (db *DB) halt(cause error) {
	db.writeFailed(cause)
	select {}
}

// guard makes a call that writes. If the database gets stuck, it leaves the call behind and returns why.
func (db *DB) guard(call func() error) error {
	if db.Stuck() {
		return db.Health()
	}
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				db.writeFailed(errorIn("%v", cause))
			}
		}()
		done <- call()
	}()
	select {
	case err := <-done:
		return err
	case <-db.stuck:
		return db.Health()
	}
}

// await is guard for a call that waits for a flush. Pebble would try one that fails forever.
func (db *DB) await(call func() error) error {
	db.awaited.Add(1)
	defer db.awaited.Add(-1)
	return db.guard(call)
}

func (db *DB) flushEnded(info pebble.FlushInfo) {
	if fromSystem(info.Err) && db.awaited.Load() > 0 {
		db.halt(info.Err)
	}
}

// Flush is Pebble's, but returns if the disk fails.
func (db *DB) Flush() error { return db.await(db.DB.Flush) }

// Excise is Pebble's, but returns if the disk fails. It drops the files of the keys from lower
// up to, but without, upper, which takes no space. A file that has other keys too stays whole.
func (db *DB) Excise(ctx context.Context, lower, upper []byte) error {
	return db.await(func() error { return db.DB.Excise(ctx, pebble.KeyRange{Start: lower, End: upper}) })
}

// Compact is Pebble's, but returns if the disk fails. It rewrites the files that span lower to upper, without what is deleted.
func (db *DB) Compact(ctx context.Context, lower, upper []byte) error {
	return db.await(func() error { return db.DB.Compact(ctx, lower, upper, false) })
}

// Discard ends the use of a batch, unless a call that guard left behind may still be reading it.
func (db *DB) Discard(batch *pebble.Batch) {
	if !db.Stuck() {
		_ = batch.Close() // it fails only when called twice
	}
}

// pebbleLog keeps Pebble's chatter out of the log.
type pebbleLog struct{ db *DB }

func (pebbleLog) Infof(string, ...any) {}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.db.opts.Log.Debug(l.db.kind.Name+" store", "err", fmt.Sprintf(format, args...))
}

func (l pebbleLog) Fatalf(format string, args ...any) { l.db.halt(errorIn(format, args...)) }

// haltingFS halts where Pebble would panic on a goroutine of its own: at a folder that can't be synced.
type haltingFS struct {
	vfs.FS
	db *DB
}

type haltingDir struct {
	vfs.File
	db *DB
}

func (fs haltingFS) OpenDir(name string) (vfs.File, error) {
	dir, err := fs.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return haltingDir{dir, fs.db}, nil
}

func (d haltingDir) Sync() error {
	if err := d.File.Sync(); err != nil {
		d.db.halt(err)
	}
	return nil
}

// errorIn returns the error among a message's arguments, or else the message.
func errorIn(format string, args ...any) error {
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			return err
		}
	}
	return fmt.Errorf(format, args...)
}
