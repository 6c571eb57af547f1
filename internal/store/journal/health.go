package journal

import (
	"errors"
	"fmt"
	"strings"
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
	stuck   atomic.Bool           // a write failed: Pebble may show it all the same, and may hold its own locks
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
	detail, _, _ := strings.Cut(cause.Error(), "\n")
	return j.fail(fmt.Errorf("the journal in %s is damaged (%s); move that folder away and restart, with --start-block to fetch its blocks again",
		j.dir, detail))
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
	if err := j.survive(func() error { return batch.Commit(opts) }); err != nil {
		return j.writeFailed(err)
	}
	if err := j.failure.Load(); err != nil && j.stuck.Load() { // Pebble has told Fatalf instead
		return *err
	}
	return nil
}

// writeFailed records that Pebble can't go on. The server can, to say what is wrong.
func (j *Journal) writeFailed(cause error) error {
	defer j.stuck.Store(true)
	if errors.Is(cause, syscall.ENOSPC) {
		return j.fail(fmt.Errorf("%w, then restart", j.full()))
	}
	return j.fail(fmt.Errorf("cannot write the journal in %s (%w); check the disk, then restart", j.dir, cause))
}

// survive turns one of Pebble's reactions to a failed write, a panic, into an error.
func (j *Journal) survive(call func() error) (err error) {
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
type pebbleLog struct{ j *Journal }

func (pebbleLog) Infof(string, ...any) {}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.j.opts.Log.Debug("journal store", "err", fmt.Sprintf(format, args...))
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
	_ = l.j.writeFailed(cause)
}
