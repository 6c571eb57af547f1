package walk

import (
	"context"
	"errors"
	"time"
)

// An edit that was acknowledged before a block was made is older than any view that has the block. So a
// walk that names a list makes no move of a view until this server has all the edits from before it. Nobody else waits for those.

// errListsBehind says that a move must wait for edits that were made at other servers.
var errListsBehind = errors.New("the lists are behind the journal")

// listsTimeout is how long a request waits for them.
const listsTimeout = 5 * time.Second

// ended is the context of a wait that may not last.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// AwaitLists returns once the moves of a route to that target may be made.
func (r *Router) AwaitLists(ctx context.Context, t Target, route Route) error {
	if !t.NamesLists {
		return nil
	}
	return r.Lists.Await(ctx, route.View.At)
}

// AwaitEdits gives this server a little time to get all the edits that have been acknowledged so far.
func (r *Router) AwaitEdits(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listsTimeout)
	defer cancel()
	return r.Lists.Await(ctx, time.Now())
}
