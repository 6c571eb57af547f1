package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/rlp"
	"github.com/nats-io/nats.go"

	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/store/lists"
)

// listsReport says what a server has. It goes over plain NATS, so that the others
// learn of edits that the stream has lost, and wait until they are put back.
type listsReport struct {
	Version lists.Version
	// CannotRead asks a server that has all the lists to write them again.
	CannotRead bool
}

// listenFor is how long it takes to be sure of having heard from every server, also from one that is still reconnecting.
const listenFor = 3 * heartbeatEvery

type receivedReport struct {
	listsReport
	when time.Time
}

func (r receivedReport) stale() bool { return time.Since(r.when) > lease }

// listPeers is what the other servers have reported of late.
type listPeers struct {
	mu      sync.Mutex
	reports []receivedReport
}

func (p *listPeers) receive(msg *nats.Msg) {
	var r listsReport
	if raw, err := unwrap(msg.Data); err != nil || rlp.DecodeBytes(raw, &r) != nil {
		return // a newer format is met in the stream too
	}
	outdated := func(old receivedReport) bool {
		return old.stale() || old.CannotRead == r.CannotRead && r.Version.Covers(old.Version)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reports = append(slices.DeleteFunc(p.reports, outdated), receivedReport{r, time.Now()})
}

func (p *listPeers) recent() []receivedReport {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.reports), receivedReport.stale)
}

// report tells the other servers what this one has, if that is worth telling.
func (l *Lists) report() {
	if r := (listsReport{l.store.Version(), l.cannotRead.Load()}); len(r.Version) > 0 || r.CannotRead {
		raw, _ := rlp.EncodeToBytes(&r)                                                      // RLP takes every value of these types
		_ = l.stream.conn.Publish(l.stream.subject("lists"), append([]byte{format}, raw...)) // it is sent again
	}
}

func (l *Lists) keepReporting(ctx context.Context) {
	for l.report(); retry.Sleep(ctx, heartbeatEvery) == nil; {
		l.report()
	}
}
