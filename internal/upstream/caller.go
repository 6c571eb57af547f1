package upstream

import "context"

// Caller is the client for whom a call is forwarded. The zero Caller is the server itself.
type Caller struct {
	// Client tells clients apart, and must be comparable.
	Client any
	// Room, unless nil, bounds the memory that the reply takes.
	Room Room
}

type callerKey struct{}

// WithCaller returns the context for a call that is forwarded for c.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

func callerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}
