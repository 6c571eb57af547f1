package cluster_test

import (
	"flag"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
)

var (
	faults = flag.Int("faults", 0, "how often the soak strikes a server or NATS; by default, once in each way")
	seed   = flag.Uint64("seed", 1, "the soak's seed")
)

// soak is three servers that deliver webhooks, each with a way to NATS that can be cut.
type soak struct {
	*rig
	broker   *natstest.Server
	relays   map[*server]*testkit.Relay
	list     *guarantee.List
	webhooks *guarantee.Webhooks
	// survivors counts the leaders that were replaced while they ran, and so may have sent a message late.
	survivors int
}

// TestSoak is short by default; `make soak` runs it at length. go test's -timeout bounds it.
func TestSoak(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	began := time.Now()
	s := newSoak(t)
	kinds := []struct {
		name   string
		strike func(leader *server)
	}{
		{"leaders killed after a 2xx", s.killAfter2xx}, {"leaders killed", s.kill}, {"leaders paused", s.pause},
		{"leaders cut off", s.cutOff}, {"leaders stopped", s.stop}, {"kills of NATS", s.killNATS},
	}
	struck, takeovers := map[string]int{}, 0
	for i := range max(*faults, len(kinds)) {
		leader, kind := s.leader(s.servers...), kinds[i%len(kinds)]
		s.work()
		kind.strike(leader)
		s.use(s.servers...)
		s.webhooks.Witness.Await(t, s.traffic.Extend(1))
		if struck[kind.name]++; s.leader(s.servers...) != leader {
			takeovers++
		}
	}

	head := s.traffic.Extend(deepestReorg + 4) // further than a finality of three blocks can have been
	s.list.Verify(t, s.servers[0].Addr, s.Chain, s.traffic, head, s.webhooks.OfList...)
	s.webhooks.Verify(t, s.Chain, s.survivors)
	t.Logf("seed %d, %s, no violation", *seed, time.Since(began).Round(time.Second))
	t.Logf("faults: %v; %d takeovers, %d re-orgs, %d additions to the list", struck, takeovers, s.traffic.Reorgs, len(s.list.Batches()))
}

const deepestReorg = 5

func newSoak(t *testing.T) *soak {
	s := &soak{rig: newRig(t, *seed), broker: natstest.Start(t, "-js"), relays: map[*server]*testkit.Relay{}}
	s.SetFinalized(s.head)
	s.head = s.traffic.Extend(2 * deepestReorg)
	for range 3 {
		relay := testkit.NewRelay(t, s.broker.URL)
		s.relays[s.serve(s.WSURL(), "--nats", relay.URL, "--webhook-allow", "127.0.0.1")] = relay
	}
	s.use(s.servers...)
	follower := s.without(s.leader(s.servers...))[0]
	testkit.AwaitHead(t, follower.Addr, s.head)
	s.list = guarantee.NewList(t, follower.Addr, "deposits")
	s.webhooks = guarantee.RecordWebhooks(t, follower.Addr, s.traffic, s.list)
	return s
}

// work edits the list at any server and moves the head, and returns at some point in the leader's work on the last move.
func (s *soak) work() {
	for range 3 {
		s.webhooks.FailOne(s.traffic)
		s.list.Churn(s.t, s.servers[s.traffic.IntN(len(s.servers))].Addr, s.traffic)
		s.traffic.Move(deepestReorg)
	}
	time.Sleep(time.Duration(s.traffic.IntN(50_000)) * time.Microsecond)
}

// replace makes a re-org, and waits until another server has taken over and delivered it.
func (s *soak) replace(leader *server) {
	head := s.traffic.Reorg(2, 3)
	s.leader(s.without(leader)...)
	s.webhooks.Witness.Await(s.t, head)
}

func (s *soak) restart(leader *server) {
	s.replace(leader)
	leader.Start()
	leader.AwaitListening()
}

func (s *soak) killAfter2xx(leader *server) {
	s.webhooks.Witness.KillAfter2xx(s.t, leader.Process, func() { s.traffic.Extend(1) })
	s.restart(leader)
}

func (s *soak) kill(leader *server) {
	leader.Kill()
	s.restart(leader)
}

func (s *soak) stop(leader *server) {
	leader.Signal(syscall.SIGTERM)
	testkit.Equal(s.t, "the exit code", []int{leader.Wait()}, 0)
	s.restart(leader)
}

func (s *soak) pause(leader *server) {
	leader.Signal(syscall.SIGSTOP)
	s.replace(leader)
	leader.Signal(syscall.SIGCONT) // it takes itself for the leader
	s.survivors++
}

func (s *soak) cutOff(leader *server) {
	s.relays[leader].Cut()
	s.replace(leader)
	s.relays[leader].Restore()
	s.survivors++
}

func (s *soak) killNATS(*server) {
	s.broker.Kill()
	s.traffic.Reorg(2, 3)
	s.broker.Restart()
}

// The successor has an empty data folder, so all that it knows of the message comes from NATS.
func TestAKillAfterThe2xxAndAReorgBeforeTheTakeover(t *testing.T) {
	t.Parallel()
	r, flags := newRig(t, 21), []string{"--nats", natstest.Start(t, "-js").URL, "--webhook-allow", "127.0.0.1"}
	leader, fork := r.serve(r.WSURL(), flags...), r.head
	r.use(leader)
	testkit.AwaitHead(t, leader.Addr, fork)
	webhook := guarantee.RecordWebhook(t, transfers, leader.Addr)

	abandoned := r.On(fork, testkit.Pay(0, testkit.Addr(1), 1))
	webhook.KillAfter2xx(t, leader.Process, func() { r.Move(abandoned) })
	winners := r.Branch(fork, 2, testkit.Pay(0, testkit.Addr(1), 2))
	r.Move(winners[1])
	r.serve(r.WSURL(), flags...)

	got, lost := webhook.Verify(t, r.Oracle, winners[1]).Items, r.Want(transfers, abandoned)
	testkit.Same(t, testkit.WithoutMarkers(got), slices.Concat(lost, testkit.Removals(lost), r.Want(transfers, winners...)))
	if counts := webhook.Counts(); counts.Repeats == 0 || counts.Late > 0 {
		t.Fatalf("got %+v; want the last message again, and no other", counts)
	}
}
