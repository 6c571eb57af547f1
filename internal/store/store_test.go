package store

import (
	"errors"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/testkit"
)

// releasedFolder returns a disk with the first release's journal in dir.
func releasedFolder(t *testing.T, dir string) *vfs.MemFS {
	fs := vfs.NewCrashableMem()
	_, err := vfs.Clone(vfs.Default, fs, "../e2e/testdata/released/format-1/journal", dir, vfs.CloneSync)
	testkit.OK(t, err)
	return killed(fs)
}

// killed returns a copy of what a kill -9 would leave on a disk.
func killed(fs *vfs.MemFS) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 1))})
}

// records reads a database by Pebble alone, and returns the records whose keys begin with one of spaces.
func records(t *testing.T, fs vfs.FS, dir, spaces string) map[string]string {
	t.Helper()
	db, err := pebble.Open(dir, &pebble.Options{FS: fs, ReadOnly: true, Logger: quiet{pebble.DefaultLogger}})
	testkit.OK(t, err)
	iter, err := db.NewIter(nil)
	testkit.OK(t, err)
	found := map[string]string{}
	for ok := iter.First(); ok; ok = iter.Next() {
		if strings.IndexByte(spaces, iter.Key()[0]) >= 0 {
			found[string(iter.Key())] = string(iter.Value())
		}
	}
	testkit.OK(t, errors.Join(iter.Close(), db.Close()))
	return found
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func openAndClose(t *testing.T, fs vfs.FS) {
	t.Helper()
	s, err := Open(t.Context(), "data", journal.Options{FS: fs})
	testkit.OK(t, err)
	testkit.OK(t, s.Close())
}

// A kill -9 keeps all that was written, and a loss of power only what was synced.
func TestACrashAtAnyPointOfTheUpgradeLosesNothing(t *testing.T) {
	for command, dir := range map[string]string{"serve": "data", "dev": "data/journal"} {
		t.Run(command, func(t *testing.T) {
			disk := releasedFolder(t, dir)
			// The journal keeps its blocks and its view, which has a server's place in its cluster.
			filters, upgraded := records(t, disk, dir, "fg"), records(t, disk, dir, "bmpt")
			if upgraded["mformat"] = "\x00\x00\x00\x02"; len(filters) < 4 || len(upgraded) < 10 {
				t.Fatalf("the fixture has %d records of filters and %d others", len(filters), len(upgraded))
			}

			var (
				mu      sync.Mutex
				crashes []*vfs.MemFS
				seen    = map[string]bool{}
				random  = rand.New(rand.NewPCG(2, 2))
			)
			openAndClose(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
				mu.Lock()
				defer mu.Unlock()
				if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
					for _, kept := range []int{100, 0} {
						crash := disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random})
						if listing := crash.String(); !seen[listing] { // names and sizes
							seen[listing], crashes = true, append(crashes, crash)
						}
					}
				}
				return nil
			})))
			t.Logf("%d crashes", len(crashes))

			for i, fs := range append(crashes, disk) {
				openAndClose(t, fs)
				if got := records(t, fs, "data/registry", "fg"); !maps.Equal(got, filters) {
					t.Fatalf("after crash %d the registry has %q, want %q", i, got, filters)
				}
				if got := records(t, fs, "data/journal", "bfgmpt"); !maps.Equal(got, upgraded) {
					t.Fatalf("after crash %d the journal has %d records, which differ from the %d that it should", i, len(got), len(upgraded))
				}
				if dir == "data" {
					if got := records(t, fs, dir, "bfgmpt"); len(got) != 2 || got["mformat"] != upgraded["mformat"] {
						t.Fatalf("after crash %d the old journal has %q, want only a view and the new format", i, got)
					}
				}
			}
		})
	}
}

func TestDamageToWhatAnUpgradeLeftBehindIsHarmless(t *testing.T) {
	fs := releasedFolder(t, "data")
	openAndClose(t, fs)
	names, err := fs.List("data")
	testkit.OK(t, err)
	for _, name := range names {
		if strings.HasPrefix(name, "MANIFEST") {
			testkit.OK(t, fs.Remove("data/"+name))
		}
	}
	if _, err := journal.Open("data", journal.Options{FS: fs}); !errors.Is(err, kv.ErrDamaged) {
		t.Fatalf("the old journal isn't damaged: %v", err)
	}
	openAndClose(t, fs)
}

func TestAFolderThatAnEarlierReleaseIsUsingIsLeftAlone(t *testing.T) {
	fs := releasedFolder(t, "data")
	running, err := journal.Open("data", journal.Options{FS: fs})
	testkit.OK(t, err)
	if _, err := Open(t.Context(), "data", journal.Options{FS: fs}); err == nil || !strings.Contains(err.Error(), "in use by another ethpush") {
		t.Errorf("got %v", err)
	}
	testkit.OK(t, running.Close())
	if len(records(t, fs, "data", "fg")) == 0 {
		t.Error("its filters are gone")
	}
}
