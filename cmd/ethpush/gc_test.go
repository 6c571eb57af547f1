package main

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/testkit"
)

// It is not parallel: another test's garbage would bring the collection on.
func TestAQuietProcessGivesItsPeakBack(t *testing.T) {
	peak := make([]byte, 3*smallMemory)
	runtime.GC()
	held := heldMemory()
	runtime.KeepAlive(peak)

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	running.Go(func() { returnMemory(ctx, 10*time.Millisecond) })
	testkit.Eventually(t, "the peak is given back", func() bool { return heldMemory() < held-2*smallMemory })
}
