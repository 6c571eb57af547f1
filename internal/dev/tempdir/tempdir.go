// Package tempdir makes the folder that `ethpush dev` uses when it is given
// none, and removes those that killed runs have left.
package tempdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const (
	pattern = "ethpush-dev-*"
	// lockFile is locked for as long as the folder's process lives.
	lockFile = "lock"
	// markFile is made once the lock is held. No folder without one is ever
	// removed: it is someone's own, or its process is only just starting.
	markFile = "temporary"
)

// Dir is a folder in the system's temporary folder.
type Dir struct {
	Path string
	lock *flock.Flock
}

// New makes a folder, which the caller removes.
func New() (*Dir, error) {
	removeAbandoned()
	path, err := os.MkdirTemp("", pattern)
	if err != nil {
		return nil, err
	}
	d := &Dir{Path: path, lock: flock.New(filepath.Join(path, lockFile))}
	if err = d.lock.Lock(); err == nil {
		err = os.WriteFile(filepath.Join(path, markFile), nil, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, d.Remove())
	}
	return d, nil
}

// Remove removes the folder and all that is in it.
func (d *Dir) Remove() error { return errors.Join(os.RemoveAll(d.Path), d.lock.Unlock()) }

// removeAbandoned passes over what it can't remove, such as another user's folder.
func removeAbandoned() {
	marks, _ := fs.Glob(os.DirFS(os.TempDir()), pattern+"/"+markFile) // the pattern is valid
	for _, mark := range marks {
		path := filepath.Join(os.TempDir(), filepath.Dir(mark))
		d := &Dir{Path: path, lock: flock.New(filepath.Join(path, lockFile), flock.SetFlag(os.O_RDWR))} // never created here
		if abandoned, _ := d.lock.TryLock(); abandoned {
			_ = d.Remove()
		}
	}
}
