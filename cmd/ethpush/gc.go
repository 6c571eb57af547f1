package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
)

// Go lets a heap double between collections. A busy server's heap is nearly all
// subscriptions, which stay, so less headroom is worth its CPU. A small heap gets more, or it would
// be collected after every few blocks: with 8 MiB that is a quarter of the CPU for 100,000 subscriptions.
const (
	headroomPercent = 33
	leastHeadroom   = 32 << 20
)

// paceCollector sets the headroom anew after each collection, unless the operator has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const smallestHeap = 4 << 20 // Go scales its own floor by the percentage
	debug.SetGCPercent(max(headroomPercent, int(100*leastHeadroom/max(readMetric("/gc/heap/live:bytes"), smallestHeap))))
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}

// Only allocation brings a collection on, so after a huge block, or once a client with long lists
// has left, a quiet server would keep its peak for minutes.
const (
	// smallMemory is not worth giving back: the next blocks would take it again.
	smallMemory = 96 << 20
	// quietFor is the least time between the last collection and a forced one.
	quietFor = 3 * time.Second
	// scannedPerSecond lengthens that for a heap with many pointers, which keeps the cost to about 2% of a core.
	scannedPerSecond = 20 << 20
	// longestPause is between the forced collections of a server whose memory doesn't grow.
	longestPause = 45 * time.Second
)

// returnMemory collects, and gives what is free back to the system, when much memory is held and no collection
// has come for a while. It does so less and less often until more is held. It returns when ctx ends.
func returnMemory(ctx context.Context, quiet time.Duration) {
	var (
		held  uint64 // after the last time
		pause time.Duration
		next  time.Time
	)
	for {
		collections := readMetric("/gc/cycles/total:gc-cycles")
		if retry.Sleep(ctx, max(quiet, time.Duration(readMetric("/gc/scan/total:bytes")/scannedPerSecond)*time.Second)) != nil {
			return
		}
		if heldMemory() > held+smallMemory/2 {
			pause, next = quiet, time.Time{}
		}
		if time.Now().After(next) && readMetric("/gc/cycles/total:gc-cycles") == collections && heldMemory() > smallMemory {
			debug.FreeOSMemory()
			held, pause = heldMemory(), min(2*pause, longestPause)
			next = time.Now().Add(pause)
		}
	}
}

func heldMemory() uint64 {
	released := readMetric("/memory/classes/heap/released:bytes") // first, since the total only grows
	return readMetric("/memory/classes/total:bytes") - released
}

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
