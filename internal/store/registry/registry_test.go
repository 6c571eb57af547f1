package registry

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/testkit"
)

func open(t *testing.T, fs vfs.FS) *Registry {
	t.Helper()
	r, err := Open("data", kv.Options{FS: fs})
	testkit.OK(t, err)
	t.Cleanup(func() { testkit.OK(t, r.Close()) })
	return r
}

func TestAnAcknowledgedMoveSurvivesLosingPower(t *testing.T) {
	fs := vfs.NewCrashableMem()
	filters := open(t, fs).Filters()
	testkit.OK(t, filters.Create(t.Context(), "id", nil, nil))
	for i := range 20 {
		testkit.OK(t, filters.Move(t.Context(), "id", []byte{byte(i)}, uint64(i+1), true))
		after := open(t, fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rand.New(rand.NewPCG(1, uint64(i)))}))
		if state, _, err := after.Filters().State(t.Context(), "id"); err != nil || int(state[0]) != i {
			t.Fatalf("after move %d the filter is at %v, %v", i, state, err)
		}
	}
	if err := filters.Move(t.Context(), "id", nil, 1, true); !errors.Is(err, ErrConflict) {
		t.Errorf("a move from an old revision got %v", err)
	}
}

func TestAnImportNeverTakesAFilterBack(t *testing.T) {
	filters := open(t, vfs.NewMem()).Filters()
	for _, step := range []struct{ offered, kept byte }{{5, 5}, {4, 5}, {6, 6}} {
		testkit.OK(t, filters.Import(t.Context(), "id", nil, []byte{step.offered}, uint64(step.offered)))
		if state, revision, err := filters.State(t.Context(), "id"); err != nil || state[0] != step.kept || revision != uint64(step.kept) {
			t.Errorf("offered revision %d, it has %v at %d, %v", step.offered, state, revision, err)
		}
	}
}

type smallDisk struct {
	vfs.FS
	free atomic.Uint64
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free.Load()}, nil
}

// A server that isn't ready gets no clients, and so nothing would write again.
func TestARegistryIsHealthyOnceThereIsRoomEvenIfNothingIsWritten(t *testing.T) {
	disk := &smallDisk{FS: vfs.NewMem()}
	disk.free.Store(1 << 30)
	r := open(t, disk)
	disk.free.Store(1 << 20)
	if err := r.Filters().Create(t.Context(), "id", nil, nil); err == nil || r.Health() == nil {
		t.Fatalf("on a full disk: got %v, and its health is %v", err, r.Health())
	}
	disk.free.Store(1 << 30)
	testkit.OK(t, r.Health())
}

func TestANewerFormatIsRefused(t *testing.T) {
	fs := vfs.NewMem()
	r, err := Open("data", kv.Options{FS: fs})
	testkit.OK(t, err)
	testkit.OK(t, errors.Join(r.db.Set(kv.FormatKey, []byte{0, 0, 0, 2}, nil), r.Close()))
	if _, err := Open("data", kv.Options{FS: fs}); err == nil || !strings.Contains(err.Error(), "the registry in data has format 2") {
		t.Errorf("got %v", err)
	}
}
