package cluster_test

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
)

// BenchmarkTakeover times from a signal to the leader until a client of another
// server has the account updates of a block that was mined just after it.
func BenchmarkTakeover(b *testing.B) {
	for name, signal := range map[string]syscall.Signal{"SIGKILL": syscall.SIGKILL, "SIGSTOP": syscall.SIGSTOP, "SIGTERM": syscall.SIGTERM} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, 1)
			r.three("--nats", natstest.Start(b, "-js").URL)
			var times []time.Duration
			for b.Loop() {
				leader := r.leader(r.servers...)
				feed := testkit.WebSocket.Open(b, r.without(leader)[0].Addr, updates)
				block := r.On(r.Head(), testkit.Pay(0, testkit.Addr(1), 1))
				want, began := r.Want(updates, block), time.Now()
				leader.Signal(signal)
				r.Move(block)
				feed.Expect(b, want...)
				times = append(times, time.Since(began))
				feed.Close()
				leader.Kill()
				leader.Start()
				r.use(r.servers...)
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[len(times)/2].Seconds(), "median-s")
			b.ReportMetric(times[len(times)-1].Seconds(), "max-s")
		})
	}
}
