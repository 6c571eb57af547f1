package watch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/retry"
)

// savePause is the least time between saves, so that a backlog doesn't wait for the disk at each line.
const savePause = 100 * time.Millisecond

// cursorFile holds a watch's position, and keeps it on disk if it has a path. It is safe for concurrent use.
type cursorFile struct {
	path    string
	lock    *flock.Flock
	moved   chan struct{}
	streams []stream
	// wasWhole says that an earlier run got everything, so its reader counts on that.
	wasWhole bool

	mu            sync.Mutex
	position      position
	exists, dirty bool
}

// openCursorFile makes no file yet: a start that the server refuses must not override the next run's.
func openCursorFile(cfg Config) (*cursorFile, error) {
	f := &cursorFile{path: cfg.CursorFile, lock: flock.New(cfg.CursorFile + ".lock"), moved: make(chan struct{}, 1), position: firstPosition(cfg)}
	if f.path == "" {
		return f, nil
	}
	if err := f.load(cfg.Transfers); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use --cursor-file %s: %w", f.path, err), f.lock.Close())
	}
	return f, nil
}

func (f *cursorFile) load(transfers bool) error {
	locked, err := f.lock.TryLock()
	if err == nil && !locked {
		return errors.New("another watcher is using it")
	}
	if err == nil {
		err = os.WriteFile(f.partial(), nil, 0o600)
	}
	if err != nil {
		return fmt.Errorf("its folder must exist, and be writable: %w", err)
	}
	if err := os.Remove(f.partial()); err != nil {
		return err
	}
	data, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	f.exists = true
	f.position, err = parsePosition(data, transfers)
	f.wasWhole, f.position.Narrowed = !f.position.Narrowed, false
	return err
}

// narrow reports whether this run may ask for less than it should, and records that it does.
// If it may not, the server's refusal ends it, and the cursor stays before what it would have missed.
func (f *cursorFile) narrow() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.position.Narrowed = !f.wasWhole
	return f.position.Narrowed
}

func (f *cursorFile) partial() string { return f.path + ".partial" }

// expect names the streams of this run, before any starts. An earlier run may have lacked one.
func (f *cursorFile) expect(streams []stream, note func(string)) {
	f.streams = streams
	for _, s := range streams {
		if f.exists && f.position.Cursors[s.name] == nil && !f.position.hasStart() {
			note(fmt.Sprintf("%s has no cursor for the %s, so they start now.", f.path, s.name))
		}
	}
}

// start returns the options that say where a stream starts.
func (f *cursorFile) start(stream string) client.Options {
	f.mu.Lock()
	defer f.mu.Unlock()
	if cursor := f.position.Cursors[stream]; cursor != nil {
		return client.Options{Cursor: *cursor}
	}
	return client.Options{FromBlock: f.position.FromBlock, FromTime: f.position.FromTime}
}

func (f *cursorFile) move(name, cursor string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.position.Cursors[name], f.dirty = &cursor, true
	if !slices.ContainsFunc(f.streams, func(s stream) bool { return f.position.Cursors[s.name] == nil }) {
		f.position.FromBlock, f.position.FromTime = nil, time.Time{}
	}
	select {
	case f.moved <- struct{}{}:
	default:
	}
}

// keepSaved saves each move until ctx ends.
func (f *cursorFile) keepSaved(ctx context.Context) error {
	for retry.Sleep(ctx, savePause) == nil {
		select {
		case <-ctx.Done():
		case <-f.moved:
			if err := f.save(); err != nil {
				return err
			}
		}
	}
	return nil
}

// begin saves the position, even if it has not moved.
func (f *cursorFile) begin() error {
	f.mu.Lock()
	f.dirty = true
	f.mu.Unlock()
	return f.save()
}

func (f *cursorFile) close() error { return errors.Join(f.save(), f.lock.Close()) }

// save replaces the file whole, or not at all.
func (f *cursorFile) save() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.path == "" || !f.dirty {
		return nil
	}
	file, err := os.Create(f.partial())
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(f.position), file.Sync(), file.Close())
	}
	if err == nil {
		err = os.Rename(f.partial(), f.path)
	}
	if err != nil {
		return fmt.Errorf("cannot save --cursor-file: %w", err)
	}
	f.exists, f.dirty = true, false
	return nil
}
