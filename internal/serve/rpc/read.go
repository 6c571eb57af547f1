package rpc

import (
	"context"

	"github.com/ethpush/ethpush/internal/deliver/read"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/streams"
)

func (h *handler) read(ctx context.Context, r *request) ([]byte, error) {
	s, params, err := h.pulledStream(r, "read")
	if err != nil {
		return nil, err
	}
	w, start, err := h.startWalker(ctx, s, streams.Read, params)
	if err != nil {
		return nil, err
	}
	page := read.New(read.Config{
		Router: h.server.Router, Hub: h.server.Hub, MaxItems: h.Client.Max(quota.PollItems), MaxBytes: h.Client.Max(quota.PollBytes),
	}, h.Client.Turns(), w, start)
	search := func() error {
		_, err := h.fillInSlot(ctx, r, func(grow func(int) error) ([]byte, error) { return nil, page.Search(ctx, grow) })
		return err
	}
	// A batch's waits all count from its arrival, and end once its replies take memory that others may be waiting for.
	if err = search(); err == nil && start.Wait > 0 && page.CanWait() && !h.HoldsLargeReplies() {
		waiting, cancel := context.WithDeadline(ctx, h.began.Add(min(start.Wait, read.MaxWait)))
		defer cancel()
		defer context.AfterFunc(h.server.draining, cancel)()
		defer context.AfterFunc(h.Contended(), cancel)()
		err = h.countWaiting(int(w.Entries), func() error { return page.Wait(waiting, search) })
	}
	if err != nil {
		return nil, err
	}
	reply, items := page.Page()
	h.Client.Sent(items, 0) // the reply's bytes count when it is sent
	return reply, nil
}

// countWaiting counts a read with so many entries as one of its client's subscriptions, for as long as it waits.
func (h *handler) countWaiting(entries int, wait func() error) error {
	release, err := h.Client.Subscribe(entries)
	if err != nil {
		return err
	}
	defer release()
	h.server.Metrics.WaitingReads.Inc()
	defer h.server.Metrics.WaitingReads.Dec()
	return wait()
}
