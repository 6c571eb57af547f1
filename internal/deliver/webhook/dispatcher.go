package webhook

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/retry"
)

// dispatcher keeps a worker for each webhook, for as long as this server is the one that delivers.
type dispatcher struct {
	*Webhooks
	ctx context.Context
	// writer tells its own writes from all others.
	writer    uint64
	transport *http.Transport
	running   sync.WaitGroup

	// These are guarded by Webhooks.mu.
	workers map[string]*worker
	turns   map[string]*fair.Client // by owner
}

// Deliver sends every webhook its messages, until ctx ends.
func (ws *Webhooks) Deliver(ctx context.Context) {
	// From a registry that is behind, it would repeat messages that were acknowledged long ago.
	if retry.NewBackoff(100*time.Millisecond, time.Second).Until(ctx, func() error { return ws.Store.CatchUp(ctx) }) != nil {
		return
	}
	d := &dispatcher{
		Webhooks: ws, ctx: ctx, writer: rand.Uint64() | 1, transport: newTransport(ws.Options, ws.HostConnections),
		workers: map[string]*worker{}, turns: map[string]*fair.Client{},
	}
	ws.mu.Lock()
	ws.dispatcher = d
	for id, s := range ws.states {
		d.changed(id, nil, s.state)
	}
	ws.mu.Unlock()
	if ws.Leader != nil {
		defer ws.Leader.Answer(ws.answer)()
	}

	d.keepCheckpointing()

	ws.mu.Lock()
	ws.dispatcher = nil
	for _, k := range d.workers {
		k.stop()
	}
	ws.mu.Unlock()
	d.running.Wait()
	d.transport.CloseIdleConnections()
}

// changed takes a webhook's new state, which is nil if it is deleted. It needs Webhooks.mu.
func (d *dispatcher) changed(id string, old, now *state) {
	switch k := d.workers[id]; {
	case k == nil && now != nil:
		if d.turns[now.Owner] == nil {
			d.turns[now.Owner] = fair.NewClient(nil)
		}
		k = &worker{dispatcher: d, id: id, turns: d.turns[now.Owner]}
		d.workers[id] = k
		d.running.Add(1)
		go k.run()
	case k == nil:
	case now == nil:
		k.stop()
		delete(d.workers, id)
	case now.Writer != d.writer:
		k.interrupt(now.URL != old.URL)
	}
}

// keepCheckpointing has the quiet webhooks store their positions eight times in what the
// journal retains. So a block costs them no write, and yet none is pruned by the next restart.
func (d *dispatcher) keepCheckpointing() {
	const most = 10_000 // blocks between two checkpoints
	last, _ := d.capacity()
	for d.awaitBlocks() {
		if head, capacity := d.capacity(); head < last || head >= last+min(capacity/8, most) {
			last = head
			d.mu.Lock()
			for _, k := range d.workers {
				k.checkpointDue.Store(true)
				k.interrupt(false)
			}
			d.mu.Unlock()
		}
	}
}

// awaitBlocks waits until the head has moved by 16 blocks, either way. It reports false if the dispatcher ends first.
func (d *dispatcher) awaitBlocks() bool {
	const blocks = 16
	v := d.Router.Blocks.View()
	for from := v.Head.Number; max(from, v.Head.Number)-min(from, v.Head.Number) < blocks; v = d.Router.Blocks.View() {
		select {
		case <-d.ctx.Done():
			return false
		case <-v.Changed():
		}
	}
	return true
}
