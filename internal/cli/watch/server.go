package watch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/cli/call"
	"github.com/ethpush/ethpush/internal/retry"
)

// awaitServer returns what the server provides. It waits for one that has just started
// to choose its source and, if there is a cursor file, for one that is down.
func (w *watcher) awaitServer(ctx context.Context) (api.AccountStatus, error) {
	for asked := 1; ; asked++ {
		status, err := w.client.Status(ctx)
		switch {
		case err == nil && status.AccountUpdates.Source != "":
			return status.AccountUpdates, nil
		case call.Code(err) == api.CodeMethodNotFound:
			return api.AccountStatus{}, errors.New("this URL is a plain node: run `ethpush serve --upstream` on it, and watch that")
		case err != nil && w.cfg.CursorFile != "":
			err = w.awaitSubscription(ctx)
		case err == nil && asked == 30:
			w.out.note("Waiting for the server, which has yet to choose its source of account changes.")
		}
		if err != nil {
			return api.AccountStatus{}, fmt.Errorf("%w; check --url, and that ethpush is running there", err)
		}
		if err := retry.Sleep(ctx, 100*time.Millisecond); err != nil {
			return api.AccountStatus{}, err
		}
	}
}

// awaitSubscription waits until the server accepts a subscription that matches nothing.
// Unlike a call, a stream can tell an outage from a refusal, as of a wrong key.
func (w *watcher) awaitSubscription(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var once sync.Once
	for _, err := range w.client.Receipts(ctx, client.ReceiptFilter{TxHashes: []common.Hash{{}}}, client.Options{
		WaitForServer: true,
		OnSubscribe:   func([]byte) { stop() },
		OnRetry:       func(err error) { once.Do(func() { w.out.note(fmt.Sprintf("Waiting for the server: %v", err)) }) },
	}) {
		if ctx.Err() == nil {
			return err
		}
	}
	return nil
}
