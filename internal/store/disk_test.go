package store

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/testkit"
)

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b) // it never fails
	return b
}

// grow adds n blocks, a second apart, whose records take size bytes each.
func grow(t *testing.T, j *journal.Journal, n, size int) error {
	var u chain.Update
	for h := j.View().Head; len(u.Blocks) < n; u.Head = &h.Ref {
		h = chain.Header{Ref: chain.Ref{Number: h.Number + 1, Hash: common.Hash(noise(32))}, Parent: h.Hash, Time: h.Time + 1}
		u.Blocks, u.Encoded = append(u.Blocks, &chain.Block{Header: h}), append(u.Encoded, noise(size))
	}
	return j.Apply(t.Context(), u)
}

// countedDisk reports the room that the files in dir leave of size.
type countedDisk struct {
	vfs.FS
	dir  string
	size int64
}

func (d countedDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	free := d.size
	err := filepath.Walk(d.dir, func(_ string, file fs.FileInfo, err error) error {
		if err == nil { // or else it has just been deleted
			free -= file.Size()
		}
		return nil
	})
	return vfs.DiskUsage{AvailBytes: uint64(max(free, 0))}, err
}

func mountSmallDisk(t *testing.T, size string) string {
	dir := t.TempDir()
	if _, err := testkit.TryRun(dir, "mount", "-t", "tmpfs", "-o", "size="+size, "tmpfs", dir); err != nil {
		t.Skip("only root can mount a small file system: ", err)
	}
	t.Cleanup(func() { testkit.Run(t, "/", "umount", "-l", dir) })
	return dir
}

// useUp leaves the disk of dir without a free byte, as another program might.
func useUp(t *testing.T, dir string) {
	file := testkit.Must(os.CreateTemp(dir, ""))
	defer file.Close()
	if _, err := io.Copy(file, rand.Reader); !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

func TestALowerRetainFreesAFullDisk(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	try := func(t *testing.T, disk vfs.FS, dir string, meanwhile func()) {
		s := testkit.Must(Open(t.Context(), dir, journal.Options{FS: disk}))
		for grow(t, s.Journal, 20, 40<<10) == nil {
		}
		head := s.Journal.View().Head
		record := testkit.Must(s.Journal.EncodedBlock(head.Ref))
		testkit.OK(t, s.Close())
		s = testkit.Must(Open(t.Context(), dir, journal.Options{FS: disk}))
		meanwhile()
		testkit.OK(t, s.Close()) // which writes a little
		meanwhile()

		s, err := Open(t.Context(), dir, journal.Options{FS: disk, Retain: 300 * time.Second})
		testkit.OK(t, err)
		defer s.Close()
		if v := s.Journal.View(); v.Head != head || v.Oldest.Number != head.Number-300 {
			t.Errorf("it holds %v to %v; want 301 blocks up to %v", v.Oldest.Ref, v.Head.Ref, head.Ref)
		}
		testkit.Equal(t, "the head's record", testkit.Must(s.Journal.EncodedBlock(head.Ref)), record...)
		for range 10 {
			testkit.OK(t, grow(t, s.Journal, 20, 40<<10))
		}
		testkit.OK(t, s.Health())
	}
	t.Run("down to the reserve", func(t *testing.T) {
		dir := t.TempDir()
		try(t, countedDisk{vfs.Default, dir, 130 << 20}, dir, func() {})
	})
	t.Run("to the last byte", func(t *testing.T) {
		dir := mountSmallDisk(t, "220m")
		try(t, vfs.Default, dir, func() { useUp(t, dir) })
	})
}

func TestRemovingFiltersFreesAFullDisk(t *testing.T) {
	t.Parallel()
	try := func(t *testing.T, disk vfs.FS, dir string, meanwhile func()) {
		s := testkit.Must(Open(t.Context(), dir, journal.Options{FS: disk}))
		defer s.Close()
		filters, ids := s.Registry.Filters(), []string{}
		for id := rand.Text(); len(ids) < 90 && filters.Create(t.Context(), id, noise(1<<20), nil) == nil; id = rand.Text() {
			ids = append(ids, id)
		}
		meanwhile()
		for _, id := range ids[1:] {
			testkit.OK(t, filters.Delete(t.Context(), id, 1))
		}
		testkit.Await(t, func() error { return filters.Move(t.Context(), ids[0], nil, 1, true) })
		testkit.OK(t, s.Health())
	}
	t.Run("down to the reserve", func(t *testing.T) {
		dir := t.TempDir()
		try(t, countedDisk{vfs.Default, dir, 90 << 20}, dir, func() {})
	})
	t.Run("to the last byte", func(t *testing.T) {
		testkit.SkipIfShort(t)
		dir := mountSmallDisk(t, "300m")
		try(t, vfs.Default, dir, func() { useUp(t, dir) })
	})
}

// The system refuses each of a start's calls in turn, and all that follow it.
func TestAStartThatTheSystemRefusesGivesTheCauseAndDamagesNothing(t *testing.T) {
	t.Parallel()
	used := vfs.NewCrashableMem()
	s := testkit.Must(Open(t.Context(), "data", journal.Options{FS: used}))
	testkit.OK(t, errors.Join(grow(t, s.Journal, 3, 10), s.Close()))
	causes := []struct {
		errno  syscall.Errno
		advice string
	}{
		{syscall.EMFILE, "ulimit -n"}, {syscall.EACCES, "permissions"}, {syscall.EROFS, "writable disk"},
		{syscall.EIO, "check the disk"}, {syscall.ENOSPC, "is full"},
	}
	for allowed := int32(0); ; allowed++ {
		var calls atomic.Int32
		disk, cause := killed(used), causes[int(allowed)%len(causes)]
		s, err := Open(t.Context(), "data", journal.Options{FS: errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if calls.Add(1) > allowed {
				return &fs.PathError{Op: "use", Path: op.Path, Err: cause.errno}
			}
			return nil
		}))})
		if err == nil {
			_ = s.Close() // the disk may have failed by now
			return
		}
		if errors.Is(err, kv.ErrDamaged) || !strings.Contains(err.Error(), cause.advice) {
			t.Errorf("after %d calls, %v gives: %v", allowed, cause.errno, err)
		}
		s, err = Open(t.Context(), "data", journal.Options{FS: killed(disk)})
		testkit.OK(t, err)
		testkit.Equal(t, "the head", []uint64{s.Journal.View().Head.Number}, 3)
		testkit.OK(t, s.Close())
	}
}
