package kv

import (
	"bytes"
	"errors"
	"runtime/pprof"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ethpush/ethpush/internal/testkit"
)

func TestFatalfDoesNotReturn(t *testing.T) {
	db, err := Open("data", Kind{Name: "store", NotFound: errors.New("not found")}, Options{FS: vfs.NewMem()}, func(*pebble.Batch) {})
	testkit.OK(t, err)
	var returned atomic.Bool
	go func() {
		db.pebbleOptions().Logger.Fatalf("MANIFEST sync failed: %v", syscall.EIO)
		returned.Store(true)
	}()
	testkit.Eventually(t, "it returns or stops for good", func() bool {
		var stacks bytes.Buffer
		testkit.OK(t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		return returned.Load() || bytes.Contains(stacks.Bytes(), []byte("select (no cases)"))
	})
	if returned.Load() {
		t.Error("it returned")
	}
	testkit.Contains(t, db.Write(pebble.Sync, db.SetFormat).Error(), "input/output error", "then restart")
}
