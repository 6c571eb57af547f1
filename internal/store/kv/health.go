package kv

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/record"
)

// health records what has gone wrong with the disk.
type health struct {
	failure atomic.Pointer[error] // lasts until a restart
	needed  atomic.Uint64         // the free bytes that the last write needed, if it was refused for want of them
	// stuck is closed once a write has failed. Pebble may show it all the same, and may hold its own locks.
	stuck      chan struct{}
	closeStuck sync.Once
	awaited    atomic.Int32 // the calls under way that wait for a flush
}

// Health returns nil, or what is wrong with the database and how to repair it.
func (db *DB) Health() error {
	if err := db.failure.Load(); err != nil {
		return *err
	}
	if needed := db.needed.Load(); needed > 0 && !hasRoom(db.opts.FS, db.dir, needed) {
		return full(db.dir)
	}
	return nil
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

// isDamage reports whether one of Pebble's errors shows that its files are wrong
// or gone. The repair throws data away, so an error of any other kind is not damage.
func isDamage(err error) bool {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return true
	case fromSystem(err): // Pebble calls some files corrupt that it only failed to read
		return false
	}
	return pebble.IsCorruptionError(err) || errors.Is(err, pebble.ErrDBNotPristine) ||
		errors.Is(err, record.ErrInvalidChunk) || errors.Is(err, record.ErrZeroedChunk) || errors.Is(err, record.ErrUnexpectedEOF) ||
		strings.Contains(err.Error(), "object size mismatch") // which has no sentinel
}

func fromSystem(err error) bool { return errors.As(err, new(syscall.Errno)) }

func (db *DB) cannot(verb string, cause error) error {
	return Cannot(verb+" the "+db.kind.Name, db.dir, cause)
}

// Cannot says what the system has refused in dir, and what to do about it.
func Cannot(action, dir string, cause error) error {
	advice := "check the disk"
	switch errno, _ := errors.AsType[syscall.Errno](cause); errno {
	case syscall.ENOSPC, syscall.EDQUOT:
		return full(dir)
	case syscall.EMFILE, syscall.ENFILE:
		advice = "raise the limit on open files (ulimit -n, or systemd's LimitNOFILE)"
	case syscall.EACCES, syscall.EPERM:
		advice = "fix its permissions or choose another --data-dir"
	case syscall.EROFS, syscall.ENOTDIR, syscall.EEXIST:
		advice = "choose a --data-dir that is a folder on a writable disk"
	}
	return fmt.Errorf("cannot %s in %s (%w); %s", action, dir, cause, advice)
}
