package cluster_test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestClientsHopBetweenServers(t *testing.T) {
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r := newRig(t, 1)
	r.three("--nats", natstest.Start(t, "-js").URL)
	r.record(testkit.WebSocket, testkit.Polling)
	r.churn(24)
	r.verify()
}

func TestLeaderFails(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r, broker := newRig(t, 2), natstest.Start(t, "-js")
	relays := map[*server]*testkit.Relay{}
	for range 3 {
		relay := testkit.NewRelay(t, broker.URL)
		relays[r.serve(r.WSURL(), "--nats", relay.URL)] = relay
	}
	r.use(r.servers...)
	r.record(testkit.WebSocket, testkit.Polling)
	r.churn(3)

	// The balancer doesn't notice: the failed server keeps getting its share.
	t.Log("killed")
	leader := r.leader(r.servers...)
	r.traffic.Extend(2) // it has work in hand
	leader.Kill()
	r.churn(3)
	leader.Start()
	r.use(r.servers...)

	t.Log("paused")
	leader = r.leader(r.servers...)
	r.traffic.Extend(2)
	leader.Signal(syscall.SIGSTOP)
	r.use(r.without(leader)...)
	successor := r.leader(r.without(leader)...)
	r.head = r.traffic.Reorg(3, 4)
	testkit.AwaitHead(t, successor.Addr, r.head)
	leader.Signal(syscall.SIGCONT) // it has announcements waiting, and takes itself for the leader
	r.use(r.servers...)
	r.churn(3)

	t.Log("cut off")
	leader = r.leader(r.servers...)
	r.traffic.Extend(2)
	relays[leader].Cut()
	leader.awaitNotReady(t, "NATS is out of reach")
	successor = r.leader(r.without(leader)...)
	r.head = r.traffic.Reorg(3, 4)
	testkit.AwaitHead(t, successor.Addr, r.head)
	relays[leader].Restore()
	r.churn(3)

	t.Log("stopped")
	leader = r.leader(r.servers...)
	leader.Signal(syscall.SIGTERM)
	if code := leader.Wait(); code != 0 {
		t.Fatalf("the leader exited with %d", code)
	}
	r.churn(3)
	r.verify()
}

func TestOneOfThreeNATSServersIsKilled(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r, brokers := newRig(t, 3), natstest.Cluster(t, 3)
	r.three("--nats", brokers[0].URL+","+brokers[1].URL+","+brokers[2].URL, "--nats-replicas", "3")
	r.record(testkit.WebSocket, testkit.Polling)
	r.churn(3)

	stream, err := brokers[0].JetStream().Stream(testkit.Context(t), journalStream)
	testkit.OK(t, err)
	info := stream.CachedInfo()
	busiest, err := strconv.Atoi(info.Cluster.Leader)
	testkit.OK(t, err)
	if info.Config.Replicas != 3 {
		t.Fatalf("the stream has %d replicas", info.Config.Replicas)
	}
	r.traffic.Extend(2)
	brokers[busiest].Kill()
	r.churn(6)
	r.use(r.servers...)
	r.verify()
}

func TestOnlyTheLeaderAsksTheUpstream(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r, broker := newRig(t, 4), natstest.Start(t, "-js")
	aloneProxy, clusterProxy := nodes.NewProxy(t, r.HTTPURL()), nodes.NewProxy(t, r.HTTPURL())
	r.serve(aloneProxy.WSURL())
	for range 3 {
		r.serve(clusterProxy.WSURL(), "--nats", broker.URL)
	}
	work := func(proxy *nodes.Proxy) (receipts, traces int) {
		for method, n := range proxy.TakeTraffic().Calls {
			if strings.Contains(method, "Receipt") {
				receipts += n
			} else if strings.HasPrefix(method, "debug_") {
				traces += n
			}
		}
		return receipts, traces
	}
	const blocks = 8
	for i := range blocks + 1 {
		head := r.Add(testkit.Pay(0, testkit.Addr(1), 1))
		for _, s := range r.servers {
			testkit.AwaitHead(t, s.Addr, head)
		}
		if i == 0 { // starting up is over
			work(aloneProxy)
			work(clusterProxy)
		}
	}
	wantReceipts, wantTraces := work(aloneProxy)
	gotReceipts, gotTraces := work(clusterProxy)
	if gotReceipts != wantReceipts || gotTraces != wantTraces || min(wantReceipts, wantTraces) < blocks {
		t.Errorf("three servers asked for receipts %d times and for %d traces; one asked %d and %d", gotReceipts, gotTraces, wantReceipts, wantTraces)
	}
}

func TestLeaderWithoutUpstreamGivesWay(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	r, broker := newRig(t, 5), natstest.Start(t, "-js")
	proxy := nodes.NewProxy(t, r.HTTPURL())
	r.use(r.serve(proxy.WSURL(), "--nats", broker.URL))
	r.use(r.serve(r.WSURL(), "--nats", broker.URL))
	proxy.SetOutage(true)
	r.servers[1].awaitNotReady(t, "the cluster's leader: ")
	head := r.traffic.Extend(1)
	for _, s := range r.servers {
		testkit.AwaitHead(t, s.Addr, head)
	}
	r.use(r.servers...)
}
