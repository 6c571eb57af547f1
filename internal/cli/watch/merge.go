package watch

import (
	"cmp"
	"context"
	"iter"
	"math"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
)

const (
	// mergeWindow is how long an entry waits for the other stream, so that a
	// transaction's lines stand together. Only the order of lines depends on it.
	mergeWindow = 200 * time.Millisecond
	// mergeBuffer lets a backlog wait out the window together, not one by one.
	mergeBuffer = 2048
)

// entry is a receipt or an update, with its place in the chain.
type entry struct {
	receipt *api.Receipt
	update  *api.AccountUpdate

	hash    common.Hash
	block   uint64
	step    uint
	removed bool
	arrived time.Time
}

func receiptEntry(r *api.Receipt) entry {
	return entry{receipt: r, hash: r.BlockHash, block: r.BlockNumber.Uint64(), step: r.TransactionIndex, removed: r.Removed}
}

func updateEntry(u *api.AccountUpdate) entry {
	e := entry{update: u, hash: u.BlockHash, block: u.BlockNumber, step: u.TxIndex, removed: u.Removed}
	if u.Cause == api.CauseWithdrawal || u.Cause == api.CauseReward {
		e.step = math.MaxUint
	}
	return e
}

// forward sends a stream to out, which it closes.
func forward[T any](ctx context.Context, stream iter.Seq2[T, error], out chan<- entry, place func(T) entry) error {
	defer close(out)
	for item, err := range stream {
		if err != nil {
			return err
		}
		e := place(item)
		e.arrived = time.Now()
		select {
		case out <- e:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// merge interleaves the streams by transaction, keeping each one's own order,
// until both are closed.
func merge(receipts, updates <-chan entry, emit func(entry) error) error {
	streams := [2]<-chan entry{receipts, updates}
	var heads [2]*entry
	take := func(i int, e entry, open bool) {
		if open {
			heads[i] = &e
		} else {
			streams[i] = nil
		}
	}
	for {
		var wanted [2]<-chan entry
		for i := range streams {
			if heads[i] == nil {
				wanted[i] = streams[i]
			}
		}
		first := 0
		if heads[0] == nil || heads[1] != nil && !receiptFirst(heads[0], heads[1]) {
			first = 1
		}
		if wanted[0] != nil || wanted[1] != nil {
			var timeout <-chan time.Time
			if heads[first] != nil && len(wanted[1-first]) == 0 {
				timeout = time.After(time.Until(heads[first].arrived.Add(mergeWindow)))
			}
			select {
			case e, open := <-wanted[0]:
				take(0, e, open)
				continue
			case e, open := <-wanted[1]:
				take(1, e, open)
				continue
			case <-timeout:
			}
		}
		if heads[first] == nil {
			return nil
		}
		if err := emit(*heads[first]); err != nil {
			return err
		}
		heads[first] = nil
	}
}

// receiptFirst reports whether receipt r is printed before update u.
func receiptFirst(r, u *entry) bool {
	order := cmp.Or(cmp.Compare(r.block, u.block), cmp.Compare(r.step, u.step))
	switch {
	case r.removed && u.removed:
		return order >= 0
	case r.removed != u.removed:
		// Removals precede a new branch, but follow their own block's lines.
		return r.removed != (r.hash == u.hash)
	}
	return order <= 0
}
