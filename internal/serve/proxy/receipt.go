package proxy

import (
	"context"
	"time"

	"github.com/ethereum/go-ethereum/common"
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
	asking := ctx
	if receipt, err := p.journal.Receipt(*tx); err == nil {
		if late := p.late.Load(); late != nil && time.Since(*late) < latePause {
			return receipt, nil
		}
		var cancel context.CancelFunc
		asking, cancel = context.WithTimeout(ctx, receiptTimeout)
		defer cancel()
	}
	result, err := p.forward(asking, c)
	if err == nil && string(result) != "null" {
		return result, nil
	}
	timedOut := asking.Err() != nil && ctx.Err() == nil
	if timedOut {
		p.late.Store(new(time.Now()))
	}
	if receipt, err := p.journal.Receipt(*tx); err == nil {
		return receipt, nil
	}
	if timedOut { // its block has just been abandoned
		return p.forward(ctx, c)
	}
	return result, err
}
