package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/retry"
)

const (
	// receiptTimeout is how long the upstream has to better a receipt that the
	// journal has. It may know of a re-org that the journal has yet to follow.
	receiptTimeout = 250 * time.Millisecond
	// latePause is how long an upstream that took longer isn't asked for those, so that a batch waits only once.
	latePause = time.Second
)

// Receipt is eth_getTransactionReceipt, for tx if the call names one. It asks the upstream, and
// the journal if that lags, is slow or is away: a receipt that we have announced is never null.
func (p *Proxy) Receipt(ctx context.Context, c Call, tx *common.Hash) ([]byte, error) {
	if tx == nil {
		return p.forward(ctx, c)
	}
	if late := p.late.Load(); late != nil && time.Since(*late) < latePause {
		if receipt, err := p.storedReceipt(ctx, c, *tx); err == nil {
			return receipt, nil
		}
	}
	result, err := p.forwardUnlessLate(ctx, c, *tx)
	if err == nil && string(result) != "null" {
		return result, nil
	}
	if receipt, err := p.storedReceipt(ctx, c, *tx); err == nil || errors.As(err, new(*api.Error)) {
		return receipt, err
	}
	if errors.Is(err, errLate) { // its block has just been abandoned
		return p.forward(ctx, c)
	}
	return result, err
}

var errLate = errors.New("the upstream is late with a receipt that the journal has")

// forwardUnlessLate gives up after receiptTimeout, if the journal has the receipt.
// It looks no sooner, so a node that answers costs the journal nothing.
func (p *Proxy) forwardUnlessLate(ctx context.Context, c Call, tx common.Hash) ([]byte, error) {
	var looking sync.WaitGroup
	defer looking.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	looking.Go(func() {
		if retry.Sleep(ctx, receiptTimeout) != nil {
			return
		}
		if _, err := p.findReceipt(ctx, c, tx); err == nil {
			p.late.Store(new(time.Now()))
			cancel(errLate)
		}
	})
	result, err := p.forward(ctx, c)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return result, nil
}

// storedReceipt returns a copy, so that a reply that is left unread doesn't keep its block in memory.
func (p *Proxy) storedReceipt(ctx context.Context, c Call, tx common.Hash) ([]byte, error) {
	return c.Room.Fill(ctx, func(grow func(int) error) ([]byte, error) {
		receipt, err := p.findReceipt(ctx, c, tx)
		if err == nil {
			err = grow(len(receipt))
		}
		if err != nil {
			return nil, err
		}
		return bytes.Clone(receipt), nil
	})
}

// findReceipt looks in the journal in one of the client's turns, since that may decode a whole block.
func (p *Proxy) findReceipt(ctx context.Context, c Call, tx common.Hash) ([]byte, error) {
	turn, err := p.cores.Acquire(ctx, c.Client.Turns())
	if err != nil {
		return nil, err
	}
	defer turn.Release()
	return p.journal.Receipt(tx)
}
