package list

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/cli/call"
)

// editsInFlight lets the server parse one edit while it stores another.
const editsInFlight = 2

type editFunc func(ctx context.Context, name string, addresses []common.Address) (api.ListEdit, error)

// edit sends the addresses in as many edits as they need, and in one if there are none.
func (c Command) edit(ctx context.Context, doing string, send editFunc, name string, addresses []common.Address) (total api.ListEdit, _ error) {
	bar := c.newBar(doing, int64(len(addresses)))
	defer bar.erase()
	var mu sync.Mutex
	done := 0
	sendBatch := func(batch []common.Address) error {
		return call.Retry(ctx, c.URL, func() error {
			edit, err := send(ctx, name, batch)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			total = api.ListEdit{Size: edit.Size, Changed: total.Changed + edit.Changed}
			done += len(batch)
			bar.advance(len(batch))
			return nil
		})
	}

	// The last edit goes alone, so that its reply has the final size.
	last := max(0, len(addresses)-1) / api.MaxListEdit * api.MaxListEdit
	// A failure starts no more edits, but lets the other one end, so that it is counted.
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(editsInFlight)
	for batch := range slices.Chunk(addresses[:last], api.MaxListEdit) {
		group.Go(func() error {
			if failed.Err() != nil {
				return call.ErrInterrupted
			}
			return sendBatch(batch)
		})
	}
	err := group.Wait()
	if err == nil {
		err = sendBatch(addresses[last:])
	}
	if err != nil && last > 0 {
		err = fmt.Errorf("%w; %d of %d addresses were done, and it is safe to run the command again", err, done, len(addresses))
	}
	return total, err
}
