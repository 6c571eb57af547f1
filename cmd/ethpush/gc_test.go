package main

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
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

func TestAProcessThatDoesNotGrowIsCollectedLessAndLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		live := make([]byte, 2*smallMemory)
		defer runtime.KeepAlive(live)
		runtime.GC()
		before := readMetric("/gc/cycles/forced:gc-cycles")
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		returnMemory(ctx, quietFor)
		if forced := readMetric("/gc/cycles/forced:gc-cycles") - before; forced < 5 || forced > 12 {
			t.Errorf("%d collections in five minutes, want about one for each %s", forced, longestPause)
		}
	})
}
