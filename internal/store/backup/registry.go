package backup

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/ethpush/ethpush/internal/store/lists"
)

// Consumers is a server's HTTP filters, or its webhooks. Packages poll and webhook document the methods.
type Consumers interface {
	Export(ctx context.Context, visit func(name string, request, state []byte) error) error
	Import(ctx context.Context, name string, request, state []byte) (added bool, _ error)
}

// Registry is all that a running server keeps for its clients, wherever it keeps it.
type Registry struct {
	ChainID           uint64
	Filters, Webhooks Consumers
	Lists             *lists.Store
	Order             lists.Order
}

// upToDateTimeout is how long a backup waits for the edits that were made at other servers.
const upToDateTimeout = 30 * time.Second

// Write writes a backup. It has all that was acknowledged before the call.
func (r Registry) Write(ctx context.Context, w io.Writer) error {
	brief, cancel := context.WithTimeout(ctx, upToDateTimeout)
	defer cancel()
	if err := r.Order.Await(brief, time.Now()); err != nil {
		return err
	}
	return write(w, r.ChainID, func(add func(item) error) error {
		if err := r.Lists.Export(func(raw []byte) error { return add(item{Kind: listRecord, Record: raw}) }); err != nil {
			return err
		}
		export := func(k kind, from Consumers) error {
			return from.Export(ctx, func(name string, request, state []byte) error { return add(item{k, name, string(state), request}) })
		}
		if err := export(filterRecord, r.Filters); err != nil {
			return err
		}
		return export(webhookRecord, r.Webhooks)
	})
}

// Restored is what a backup had: its lists, and those of its filters and webhooks that the server lacked.
type Restored struct{ Lists, Addresses, Filters, Webhooks int }

// Restore adds what a backup holds, and takes nothing away. It may be repeated, as after a failure.
func (r Registry) Restore(ctx context.Context, from io.Reader) (n Restored, _ error) {
	b, err := newReader(from)
	if err != nil {
		return n, err
	}
	if b.chainID != r.ChainID {
		return n, fmt.Errorf("it is of chain %d, and the server follows chain %d", b.chainID, r.ChainID)
	}
	state := r.Lists.NewState()
	add := func(it item, to Consumers, count *int) error {
		added, err := to.Import(ctx, it.Name, it.Record, []byte(it.State))
		if added {
			*count++
		}
		return err
	}
	err = b.each(func(it item) error {
		switch it.Kind {
		case filterRecord:
			return add(it, r.Filters, &n.Filters)
		case webhookRecord:
			return add(it, r.Webhooks, &n.Webhooks)
		}
		record, err := lists.Decode(it.Record)
		if err == nil {
			state.Apply(record)
		}
		return err
	})
	total := state.Total()
	if n.Lists, n.Addresses = total.Lists, total.Addresses; err != nil || total.Lists == 0 {
		return n, err
	}
	return n, r.Order.Merge(ctx, state)
}
