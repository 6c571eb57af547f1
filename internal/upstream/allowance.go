package upstream

import (
	"context"
	"errors"
	"sync/atomic"
)

// ErrOverAllowance is the cause with which WithAllowance's context ends.
var ErrOverAllowance = errors.New("the replies are longer than their allowance")

type allowance struct {
	left atomic.Int64
	end  context.CancelCauseFunc
}

type allowanceKey struct{}

// WithAllowance returns a context that ends as soon as the replies to its calls pass that many
// bytes in all. The rest is not read, and nothing counts against the node.
func WithAllowance(ctx context.Context, bytes int) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancelCause(ctx)
	a := &allowance{end: end}
	a.left.Store(int64(bytes))
	return context.WithValue(ctx, allowanceKey{}, a), func() { end(nil) }
}

// spend takes n bytes from ctx's allowance, if it has one.
func spend(ctx context.Context, n int) error {
	if a, ok := ctx.Value(allowanceKey{}).(*allowance); ok && a.left.Add(-int64(n)) < 0 {
		a.end(ErrOverAllowance)
		return ErrOverAllowance
	}
	return nil
}
