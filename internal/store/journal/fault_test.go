package journal

import (
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ethpush/ethpush/internal/testkit"
)

// Losing power is harsher than kill -9: what wasn't synced is gone, or half there.
func TestWhatWasAcknowledgedSurvivesLosingPower(t *testing.T) {
	fs := vfs.NewCrashableMem()
	j := open(t, Options{FS: fs})
	defer j.Close()
	blocks := branch(t, root, "a", 20)
	for i := range blocks {
		testkit.OK(t, j.Apply(t.Context(), to(blocks[i:i+1])))
		after := open(t, Options{FS: fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rand.New(rand.NewPCG(1, uint64(i)))})})
		holds(t, after, blocks[:i+1])
		testkit.OK(t, after.Close())
	}
}

// Another program can fill the disk between our look at it and our write.
func TestAWriteThatFailsStopsTheJournalAndLosesNothing(t *testing.T) {
	for _, file := range []string{".log", "MANIFEST"} { // written by the caller, and in the background
		var full atomic.Bool
		disk := vfs.NewCrashableMem()
		j := open(t, Options{FS: errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if full.Load() && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && strings.Contains(op.Path, file) {
				return syscall.ENOSPC
			}
			return nil
		}))})
		blocks := branch(t, root, "a", 4)
		testkit.OK(t, j.Apply(t.Context(), to(blocks[:2])))
		if full.Store(true); file == "MANIFEST" {
			_, err := j.db.AsyncFlush()
			testkit.OK(t, err)
			testkit.Await(t, func() error {
				if j.Health() == nil {
					return errors.New("the journal is still healthy")
				}
				return nil
			})
		}
		for range 2 {
			says(t, j.Apply(t.Context(), to(branch(t, root, "b", 3))), "is full", "then restart")
		}
		says(t, j.Health(), "is full")
		if h, err := j.Canonical(blocks[0].Number); err == nil || j.View().Head != blocks[1].Header {
			t.Errorf("after the failure the chain has %v, and ends at %v", h, j.View().Head)
		}
		testkit.OK(t, j.Close())

		j = open(t, Options{FS: disk.CrashClone(vfs.CrashCloneCfg{})})
		full.Store(false) // lets the old one's flush end
		holds(t, j, blocks[:2])
		testkit.OK(t, j.Close())
	}
}

func TestAManifestThatCannotBeSyncedLosesNothing(t *testing.T) {
	var failing atomic.Bool
	disk := vfs.NewCrashableMem()
	j := open(t, Options{FS: errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && op.Kind == errorfs.OpFileSync && strings.Contains(op.Path, "MANIFEST") {
			return syscall.EIO
		}
		return nil
	}))})
	blocks := branch(t, root, "a", 4)
	for i := range blocks {
		testkit.OK(t, errors.Join(j.Apply(t.Context(), to(blocks[i:i+1])), j.db.Flush()))
	}
	failing.Store(true)
	says(t, j.db.Compact(t.Context(), []byte{blockSpace}, viewKey), "input/output error", "then restart")
	says(t, j.Apply(t.Context(), to(blocks[:1])), "input/output error")
	testkit.OK(t, j.Close())

	j = open(t, Options{FS: disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 1))})})
	defer j.Close()
	holds(t, j, blocks)
}

// spoil flips a byte in each sizeable file with that suffix.
func spoil(t *testing.T, fs vfs.FS, suffix string) {
	names, err := fs.List("data")
	testkit.OK(t, err)
	for _, name := range names {
		if !strings.HasSuffix(name, suffix) {
			continue
		}
		file, err := fs.OpenReadWrite(fs.PathJoin("data", name), vfs.WriteCategoryUnspecified)
		testkit.OK(t, err)
		data, err := io.ReadAll(file)
		if testkit.OK(t, err); len(data) > 4096 {
			_, err = file.WriteAt([]byte{^data[len(data)/3]}, int64(len(data)/3))
		}
		testkit.OK(t, errors.Join(err, file.Close()))
	}
}

func TestDamageGivesAnErrorAndNeverWrongData(t *testing.T) {
	fs := vfs.NewMem()
	j, blocks := open(t, Options{FS: fs}), branch(t, root, "a", 200)
	testkit.OK(t, errors.Join(j.Apply(t.Context(), to(blocks)), j.db.Flush(), j.Close()))
	spoil(t, fs, ".sst")

	j = open(t, Options{FS: fs})
	defer j.Close()
	for _, want := range blocks {
		if got, err := j.Block(want.Ref); err != nil {
			says(t, err, "is damaged", "move that folder away")
		} else if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v; want %+v", got, want)
		}
	}
	says(t, j.Health(), "is damaged")
	says(t, j.Apply(t.Context(), to(branch(t, blocks[199].Header, "a", 1))), "is damaged")
}

func TestADamagedLogOrManifestIsRefusedAtTheStart(t *testing.T) {
	for name, damage := range map[string]func(vfs.FS){
		"log":        func(fs vfs.FS) { spoil(t, fs, ".log") },
		"lost table": func(fs vfs.FS) { testkit.OK(t, fs.Remove("data/000005.sst")) },
		"empty table": func(fs vfs.FS) {
			testkit.OK(t, testkit.Must(fs.Create("data/000005.sst", vfs.WriteCategoryUnspecified)).Close())
		},
		"manifest": func(fs vfs.FS) { testkit.OK(t, fs.Remove("data/MANIFEST-000001")) },
	} {
		t.Run(name, func(t *testing.T) {
			fs := vfs.NewMem()
			j, blocks := open(t, Options{FS: fs}), branch(t, root, "a", 200)
			for i := range blocks {
				testkit.OK(t, j.Apply(t.Context(), to(blocks[i:i+1])))
			}
			testkit.OK(t, j.Close())
			damage(fs)
			_, err := Open("data", Options{FS: fs})
			says(t, err, "is damaged")
		})
	}
}
