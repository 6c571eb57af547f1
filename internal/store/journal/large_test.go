package journal

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestALargeBlockIsDecodedOnceAmongSmallOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, loads := newCache(), 0
		read := func(number uint64, size int) *chain.Block {
			return testkit.Must(cached(c, cacheKey{receiptsKind, chain.Ref{Number: number}}, func() (*chain.Block, int, error) {
				loads++
				return &chain.Block{}, size, nil
			}))
		}
		expect := func(when string, want int) {
			t.Helper()
			if loads != want {
				t.Fatalf("%s there were %d loads, want %d", when, loads, want)
			}
		}
		const large, small = 2 * cacheBytes, 1 << 20
		for range 5 {
			read(1, large)
			read(2, small)
			runtime.GC()
		}
		expect("with a large and a small block", 2)

		inUse := read(1, large)
		read(3, large)
		runtime.GC()
		if read(1, large) != inUse {
			t.Error("there are two copies of a large block")
		}
		expect("with a second large block", 3)

		time.Sleep(2 * largeIdle)
		runtime.GC()
		read(1, large)
		expect("once nobody had read it for a while", 4)
	})
}

func TestReadersNeitherWaitForAWriteNorSeeIt(t *testing.T) {
	var (
		slow         atomic.Bool
		disk, synced = make(chan struct{}), make(chan error)
	)
	j := open(t, Options{FS: errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if slow.Load() && op.Kind == errorfs.OpFileSyncData && strings.HasSuffix(op.Path, ".log") {
			<-disk
		}
		return nil
	}))})
	defer j.Close()
	finish := sync.OnceValue(func() error {
		close(disk)
		return <-synced
	})
	old := branch(t, root, "a", 4)
	reorg := branch(t, old[0].Header, "b", 2)
	testkit.OK(t, j.Apply(t.Context(), to(old)))
	slow.Store(true)
	go func() { synced <- j.Apply(t.Context(), to(reorg)) }()
	defer func() { _ = finish() }()
	testkit.Await(t, func() error { // Pebble shows it
		_, err := j.EncodedBlock(reorg[1].Ref)
		return err
	})

	if !j.canon.TryRLock() {
		t.Fatal("Hold would wait for the disk")
	}
	for _, b := range old {
		if canonical, err := j.IsCanonical(b.Ref); !canonical {
			t.Errorf("block %v has left the chain early: %v", b.Ref, err)
		}
	}
	if _, err := j.Header(reorg[0].Ref); !errors.Is(err, ErrNotFound) {
		t.Errorf("a block that is not on disk gave %v", err)
	}
	j.Release()
	testkit.OK(t, finish())
	holds(t, j, append(old[:1], reorg...))
}
