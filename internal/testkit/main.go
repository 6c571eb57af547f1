package testkit

import (
	"flag"
	"runtime"
	"runtime/debug"
	"testing"
)

// Main is the TestMain of a package whose tests start many nodes and servers.
func Main(m *testing.M) {
	// They often wait, for a disk, a lease or a process, so more fit than two cores would get. -parallel still wins.
	if parallel := flag.Lookup("test.parallel"); runtime.GOMAXPROCS(0) < 4 {
		if err := parallel.Value.Set("4"); err != nil {
			panic(err)
		}
	}
	// Each geth makes 30 MB of garbage as it starts, which is about all the live heap, so the default collects at every start.
	debug.SetGCPercent(400)
	m.Run()
}
