package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets a heap double between collections. A busy server's heap is nearly all
// subscriptions, which stay, so less headroom is worth its CPU: a million of them
// take 527 MB instead of 752. A small heap gets more, or it would be collected after
// every few blocks: with 8 MiB that is a quarter of the CPU for 100,000 subscriptions.
const (
	headroomPercent = 33
	leastHeadroom   = 14 << 20
)

// paceCollector sets the headroom anew after each collection, unless the operator has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const smallestHeap = 4 << 20 // Go scales its own floor by the percentage
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(headroomPercent, int(100*leastHeadroom/max(live[0].Value.Uint64(), smallestHeap))))
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}
