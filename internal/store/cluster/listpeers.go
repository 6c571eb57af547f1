package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/rlp"
	"github.com/nats-io/nats.go"

	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/lists"
)

// listsReport says what a server has. It goes over plain NATS, so the others learn also of edits that the stream has lost.
type listsReport struct {
	// Server is random, and new with each start.
	Server  uint64
	Version lists.Version
	// CannotRead asks a server that has all the lists to write them again.
	CannotRead bool
}

type receivedReport struct {
	listsReport
	when time.Time
}

// listPeers is what the other servers have reported.
type listPeers struct {
	mu      sync.Mutex
	reports map[uint64]receivedReport
}

// recent returns the last report of each server that has been heard within a lease.
func (p *listPeers) recent() []receivedReport {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.reports, func(_ uint64, r receivedReport) bool { return time.Since(r.when) > lease })
	return slices.Collect(maps.Values(p.reports))
}

func (l *Lists) receive(msg *nats.Msg) {
	var r listsReport
	if raw, err := unwrap(msg.Data); err != nil || rlp.DecodeBytes(raw, &r) != nil {
		return // a newer format is met in the stream too
	}
	l.peers.mu.Lock()
	l.peers.reports[r.Server] = receivedReport{r, time.Now()}
	l.peers.mu.Unlock()
	if !l.store.Version().Covers(r.Version) {
		signal(l.behind)
	}
}

// report tells the other servers that this one has a version, or is about to.
func (l *Lists) report(version lists.Version) {
	raw, _ := rlp.EncodeToBytes(&listsReport{l.server, version, l.cannotRead.Load()})    // RLP takes every value of these types
	_ = l.stream.conn.Publish(l.stream.subject("lists"), append([]byte{format}, raw...)) // it is sent again
}

func (l *Lists) keepReporting(ctx context.Context) {
	for ok := true; ok; ok = retry.Sleep(ctx, heartbeatEvery) == nil {
		l.report(l.store.Version())
	}
}

// awaitPeers gives the other servers a moment to reach a version.
func (l *Lists) awaitPeers(ctx context.Context, version lists.Version) {
	behind := func(r receivedReport) bool { return !r.Version.Covers(version) }
	for began := time.Now(); slices.ContainsFunc(l.peers.recent(), behind) && time.Since(began) < time.Second; {
		if retry.Sleep(ctx, 2*time.Millisecond) != nil {
			return
		}
	}
}

// signal wakes whoever waits on c, now or next.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
