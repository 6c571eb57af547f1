package cluster_test

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
)

var previous = flag.String("previous", "", "the `binary` of an earlier release, for TestRollingUpgrade to start from")

// Each server is restarted in turn, and killed while it starts. Then all throw their
// journals away. Without -previous the cluster is of this release throughout.
func TestRollingUpgrade(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r, broker := newRig(t, 9), natstest.Start(t, "-js")
	var dirs []string
	for range 2 {
		s := &server{admin: testkit.FreeAddr(t)}
		dirs = append(dirs, t.TempDir())
		s.Process = testkit.NewProcess(t, "serve", "--upstream", r.WSURL(), "--nats", broker.URL, "--admin", s.admin, "--data-dir", dirs[len(dirs)-1])
		s.Binary = cmp.Or(*previous, s.Binary)
		s.Start()
		r.servers = append(r.servers, s)
	}
	r.use(r.servers...)
	r.streams = []testkit.Query{receipts, updates} // which every release has
	r.record(testkit.WebSocket)
	r.await()
	filter := testkit.Polling.Open(t, r.servers[0].Addr, updates)
	// Every server answers for the filter, with nothing skipped and nothing repeated.
	pollEach := func() {
		t.Helper()
		for _, s := range r.servers {
			r.head = r.traffic.Extend(1)
			filter.Conn = testkit.HTTP(s.Addr)
			filter.Expect(t, r.Want(updates, r.head)...)
		}
	}

	// Each is made to lead once it is back, so that either release copies from the other.
	first := r.leader(r.servers...)
	for _, s := range []*server{first, r.without(first)[0]} {
		s.Kill()
		s.Binary = testkit.Binary(t)
		for range 5 {
			s.Start()
			time.Sleep(time.Duration(r.traffic.IntN(80)) * time.Millisecond) // the moment of the kill, not a wait
			s.Kill()
		}
		s.Start()
		r.use(r.servers...)
		pollEach()
		if leader := r.leader(r.servers...); leader != s {
			leader.Signal(syscall.SIGTERM)
			leader.Wait()
			r.leader(s)
			leader.Start()
			r.use(r.servers...)
			pollEach()
		}
	}

	for i, s := range r.servers {
		s.Kill()
		testkit.OK(t, os.RemoveAll(filepath.Join(dirs[i], "journal")))
	}
	for _, s := range r.servers {
		s.Start()
	}
	r.use(r.servers...)
	pollEach()
	for _, s := range r.servers {
		var feed *testkit.Feed
		testkit.Eventually(t, "the oldest block has its transfers", func() bool {
			var err error
			feed, err = testkit.Polling.TryOpen(t, s.Addr, transfers.Stream, transfers.With("fromBlock", 1).Params()...)
			return err == nil
		})
		feed.Expect(t, r.Want(transfers, r.Path(r.Chain.Chain().GetBlockByNumber(0), r.head)...)...)
	}
	r.churn(3)
	r.verify()
}
