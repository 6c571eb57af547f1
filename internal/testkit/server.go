package testkit

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Status is the result of ethpush_status.
type Status struct {
	Oldest, Head, Safe, Finalized *hexutil.Uint64
	AccountUpdates                struct {
		Source string
		Head   *hexutil.Uint64
	}
}

// GetStatus calls ethpush_status.
func GetStatus(t testing.TB, addr string) Status {
	t.Helper()
	return Result[Status](t, addr, "ethpush_status")
}

// AwaitHead waits until a block is the head of a server's journal and, unless
// account updates are off, its changes are ready too.
func AwaitHead(t testing.TB, addr string, head Block) {
	t.Helper()
	ctx := Context(t)
	Await(t, func() error {
		status := GetStatus(t, addr)
		if status.Head == nil || uint64(*status.Head) != head.NumberU64() {
			return fmt.Errorf("the server's head is %v, not %#x", status.Head, head.NumberU64())
		}
		// The status has no hashes, but a filter's first marker does.
		stream := Updates
		if status.AccountUpdates.Source == "off" {
			stream = Receipts
		}
		feed, err := NewFilter(ctx, HTTP(addr), stream, map[string]any{"progress": 0, "fromBlock": "latest"})
		if err != nil {
			return err
		}
		items, err := feed.Poll(ctx)
		for more := items; err == nil && len(more) > 0; items = append(items, more...) { // a server may limit its polls
			more, err = feed.Poll(ctx)
		}
		if err == nil && (len(items) == 0 || items[len(items)-1].Block != head.Hash()) {
			err = fmt.Errorf("the server's %s stream isn't at block %d %s", stream, head.NumberU64(), head.Hash())
		}
		return errors.Join(err, Call(ctx, feed.Conn, nil, "eth_uninstallFilter", feed.ID))
	})
}

// AwaitReady waits until /readyz says 200.
func AwaitReady(t testing.TB, addr string) {
	t.Helper()
	ctx := Context(t)
	Await(t, func() error {
		status, body, err := HTTP(addr).Do(ctx, http.MethodGet, "/readyz", nil)
		if err == nil && status != http.StatusOK {
			err = fmt.Errorf("/readyz: %d %s", status, body)
		}
		return err
	})
}
