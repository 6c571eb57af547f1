package journal

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
)

// reserve is the disk space that the journal leaves free. Pebble cannot go on
// after a failed write, so it is better to stop before one: that way writing
// resumes by itself once there is room.
const reserve = 64 << 20

// health records what has gone wrong with the disk.
type health struct {
	failure atomic.Pointer[error] // lasts until a restart
	noRoom  atomic.Bool           // lasts until there is room
	stuck   atomic.Bool           // Pebble may be holding its own locks
}

// Health returns nil, or what is wrong with the journal and how to repair it.
func (j *Journal) Health() error {
	if err := j.failure.Load(); err != nil {
		return *err
	}
	if j.noRoom.Load() {
		return j.full()
	}
	return nil
}

func (j *Journal) full() error {
	return fmt.Errorf("the disk that holds %s is full; free some space or lower --retain", j.dir)
}

// Damaged records that the journal contradicts itself, and returns the error to report.
func (j *Journal) Damaged(cause error) error {
	return j.fail(fmt.Errorf("the journal in %s is damaged (%w); move that folder away and restart, with --start-block to fetch its blocks again",
		j.dir, cause))
}

// required reports the absence of a record that the other records promise.
func (j *Journal) required(err error, what string) error {
	if errors.Is(err, ErrNotFound) {
		return j.Damaged(fmt.Errorf("it has lost %s", what))
	}
	return err
}

func (j *Journal) fail(err error) error {
	if j.failure.CompareAndSwap(nil, &err) {
		j.opts.Log.Error("the journal has failed", "err", err)
	}
	return err
}

// commit writes a batch, unless the journal has failed or the disk is nearly full.
func (j *Journal) commit(batch *pebble.Batch, opts *pebble.WriteOptions) error {
	if err := j.failure.Load(); err != nil {
		return *err
	}
	// A file system that can't report its usage is taken to have room.
	usage, err := j.opts.FS.GetDiskUsage(j.dir)
	noRoom := err == nil && usage.AvailBytes < reserve+uint64(batch.Len())
	if j.noRoom.Store(noRoom); noRoom {
		return j.full()
	}
	err = j.survive(func() error { return batch.Commit(opts) })
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return j.fail(fmt.Errorf("%w, then restart", j.full()))
	case err != nil:
		return j.fail(fmt.Errorf("cannot write the journal in %s (%w); check the disk, then restart", j.dir, err))
	}
	return nil
}

// survive turns Pebble's reaction to a failed write, a panic, into an error,
// so that the server can go on serving what it has and say what is wrong.
func (j *Journal) survive(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			j.stuck.Store(true)
			if err, _ = cause.(error); err == nil {
				err = fmt.Errorf("%v", cause)
			}
		}
	}()
	return call()
}

// pebbleLog keeps Pebble's chatter out of the log.
type pebbleLog struct{ j *Journal }

func (pebbleLog) Infof(string, ...any) {}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.j.opts.Log.Debug("journal store", "err", fmt.Sprintf(format, args...))
}

// Fatalf must not return. It panics with the cause, for survive to catch.
func (pebbleLog) Fatalf(format string, args ...any) {
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			panic(err)
		}
	}
	panic(fmt.Errorf(format, args...))
}
