package cluster

import (
	"context"
	"fmt"

	"github.com/ethpush/ethpush/internal/store/registry"
)

// slightGrowth is about what a failed try or a new secret adds to a record.
const slightGrowth = 256

// roomFor keeps the last eighth of a stream that has a limit for writes that leave a record about as large, or smaller. Otherwise a
// full stream would refuse the very acknowledgements and deletions that make room. It reports whether the write reaches into that part.
func (c *webhookCopy) roomFor(ctx context.Context, r registry.Record, old recordHead) (tight bool, _ error) {
	if !c.limited.Load() {
		return false, nil
	}
	writing := c.writing.Load() // first, or a write that ends meanwhile would be in neither count
	handle, err := c.stream.findOrCreate(ctx)
	if err != nil {
		return false, err
	}
	info := handle.CachedInfo()
	limit := info.Config.MaxBytes
	tight = limit > 0 && int64(info.State.Bytes)+writing > limit-limit/8
	if !tight || len(r.Value) == 0 || old.size > 0 && len(r.Value) <= old.size+slightGrowth {
		return tight, nil
	}
	err = fmt.Errorf("the cluster's webhooks: %w", errStreamFull)
	c.warnOfRoom.Do(func() { c.stream.log.Warn("new webhooks are refused, and new messages wait", "err", err) })
	return true, err
}
