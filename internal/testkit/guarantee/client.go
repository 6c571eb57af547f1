package guarantee

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/testkit"
)

// newPauses returns a client's pauses after failures, or after empty polls.
// They grow, because a dozen clients that asked at the first rate would fill a core.
func newPauses() *retry.Backoff { return retry.NewBackoff(15*time.Millisecond, 200*time.Millisecond) }

// Client records a History, doing what the docs ask of a careful client: it
// keeps its last cursor, and goes on from there after any failure. A polling
// client installs one filter and never another, so a filter that is lost ends it.
// Its methods are safe for concurrent use.
type Client struct {
	transport testkit.Transport
	server    func() string
	stop      func()

	mu      sync.Mutex
	history History
	lastErr error         // the last failure after which it tried again
	stalled chan struct{} // closed when the stall ends
	drop    int           // drop the connection when this many items are held; 0 for never
	socket  *testkit.Socket
}

// Record starts a client, which ends with the test. It calls server for the
// host:port of each connection and of each poll. The query gets cursors and,
// unless it has its own setting, a marker after every block. Record returns
// once the first marker has said where the stream starts, so the query may
// have fromBlock but no cursor.
func Record(t testing.TB, transport testkit.Transport, q testkit.Query, server func() string) *Client {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	c := &Client{transport: transport, server: server, history: History{Query: withCursorsAndMarkers(q)}}
	c.stop = func() {
		cancel()
		worker.Wait()
	}
	worker.Go(func() { c.run(ctx) })
	t.Cleanup(c.stop)
	c.awaitStart(t)
	return c
}

func withCursorsAndMarkers(q testkit.Query) testkit.Query {
	if q.Options["progress"] == nil {
		q = q.With("progress", 0)
	}
	return q.With("includeCursor", true)
}

func (c *Client) awaitStart(t testing.TB) {
	t.Helper()
	if h := c.await(t, "a first marker", func(items []testkit.Item) bool { return len(items) > 0 }); !h.Items[0].Marker {
		t.Fatalf("%s: the stream starts with no marker, but %s", h.Query, h.Items[0])
	}
}

// At is Record's server argument for a single server.
func At(addr string) func() string { return func() string { return addr } }

// Stop ends the client early.
func (c *Client) Stop() { c.stop() }

// History returns what has been recorded so far.
func (c *Client) History() History {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.history
	h.Items, h.Arrived, h.Resumes = slices.Clip(h.Items), slices.Clip(h.Arrived), slices.Clip(h.Resumes)
	if len(h.Items) > 0 {
		h.Start = h.Items[0].Block
	}
	return h
}

// Await waits until the last item is the marker for a block, and returns the history with that End.
func (c *Client) Await(t testing.TB, end testkit.Block) History {
	t.Helper()
	h := c.await(t, fmt.Sprintf("the end of block %d %s", end.NumberU64(), end.Hash()), func(items []testkit.Item) bool { return endsAt(items, end) })
	h.End = end.Hash()
	return h
}

// Reaches is Await for a test that goes on either way. It reports whether the client got there before ctx ended.
func (c *Client) Reaches(ctx context.Context, end testkit.Block) bool {
	for pauses := newPauses(); !endsAt(c.History().Items, end); {
		if pauses.Wait(ctx) != nil {
			return false
		}
	}
	return true
}

func endsAt(items []testkit.Item, end testkit.Block) bool {
	last := items[len(items)-1]
	return last.Marker && last.Block == end.Hash()
}

// Verify waits for the end of a block, and fails the test if a guarantee was broken on the way.
func (c *Client) Verify(t testing.TB, oracle *testkit.Oracle, end testkit.Block) History {
	t.Helper()
	h := c.Await(t, end)
	if err := Check(oracle, h); err != nil {
		t.Fatalf("%s: %v", c.transport, err)
	}
	return h
}

func (c *Client) await(t testing.TB, what string, done func([]testkit.Item) bool) (h History) {
	t.Helper()
	testkit.Await(t, func() error {
		if h = c.History(); h.Err != nil {
			t.Fatalf("%s %s ended after %d items: %v", c.transport, h.Query, len(h.Items), h.Err)
		}
		if done(h.Items) {
			return nil
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		return fmt.Errorf("%s %s is waiting for %s; its last items are %v and its last failure was: %w",
			c.transport, h.Query, what, h.Items[max(0, len(h.Items)-2):], c.lastErr)
	})
	return h
}

// Stall stops the client reading, with its connection open, until Wake.
func (c *Client) Stall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stalled == nil {
		c.stalled = make(chan struct{})
	}
}

// Wake ends a stall.
func (c *Client) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stalled != nil {
		close(c.stalled)
		c.stalled = nil
	}
}

// DropAfter makes the client take n more items, and then lose its connection,
// or the rest of a poll's reply. With 0, a socket is dropped at once.
func (c *Client) DropAfter(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop = len(c.history.Items) + max(n, 1)
	if n == 0 && c.socket != nil {
		c.drop = 0
		c.socket.Close()
	}
}

var errDropped = errors.New("dropped on purpose")

func (c *Client) run(ctx context.Context) {
	var filter *testkit.Feed
	for pauses := newPauses(); ; {
		var err error
		had := len(c.History().Items)
		switch c.transport {
		case testkit.WebSocket:
			err = c.subscribe(ctx)
		case testkit.Polling:
			filter, err = c.poll(ctx, filter)
		case testkit.Reading:
			err = c.read(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		c.mu.Lock()
		c.lastErr = err
		if fatal(err) {
			c.history.Err = err
		}
		c.mu.Unlock()
		if len(c.History().Items) > had {
			pauses.Reset()
		}
		if fatal(err) || !errors.Is(err, errDropped) && pauses.Wait(ctx) != nil {
			return
		}
	}
}

// fatal says whether trying again is pointless. After a close with code 4000
// it isn't: subscribing again gives the error itself.
func fatal(err error) bool {
	if reply, is := errors.AsType[*testkit.Error](err); is {
		return reply.Code != -32603 && reply.Detail("reason") != "behind"
	}
	return errors.Is(err, testkit.ErrMalformed)
}

// resume returns the last cursor, or "", and notes that it is being used.
func (c *Client) resume() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := &c.history
	if len(h.Items) == 0 {
		return ""
	}
	if len(h.Resumes) == 0 || h.Resumes[len(h.Resumes)-1] != len(h.Items) {
		h.Resumes = append(h.Resumes, len(h.Items))
	}
	return h.Items[len(h.Items)-1].Cursor
}

// take records items, and then sits out any stall.
func (c *Client) take(ctx context.Context, items ...testkit.Item) error {
	c.mu.Lock()
	for _, it := range items {
		c.history.Arrived = append(c.history.Arrived, time.Now())
		if c.history.Items = append(c.history.Items, it); len(c.history.Items) == c.drop {
			c.mu.Unlock()
			return errDropped
		}
	}
	stalled := c.stalled
	c.mu.Unlock()
	if stalled != nil {
		select {
		case <-stalled:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (c *Client) subscribe(ctx context.Context) error {
	socket, err := testkit.Dial(ctx, c.server())
	if err != nil {
		return err
	}
	defer socket.Close()
	c.mu.Lock()
	c.socket = socket
	q := c.history.Query
	c.mu.Unlock()
	if cursor := c.resume(); cursor != "" {
		q = q.With("cursor", cursor)
	}
	feed, err := testkit.Subscribe(ctx, socket, q.Stream, q.Params()...)
	for err == nil {
		var it testkit.Item
		if it, err = feed.Next(ctx); err == nil {
			err = c.take(ctx, it)
		}
	}
	return err
}

// poll names its cursor only after a failure, and otherwise relies on the server to keep its place.
func (c *Client) poll(ctx context.Context, filter *testkit.Feed) (*testkit.Feed, error) {
	var from []any
	if cursor := c.resume(); cursor != "" {
		from = []any{cursor}
	} else {
		q := c.History().Query
		var err error
		if filter, err = testkit.NewFilter(ctx, testkit.HTTP(c.server()), q.Stream, q.Params()...); err != nil {
			return nil, err
		}
	}
	for pauses := newPauses(); ; from = nil {
		filter.Conn = testkit.HTTP(c.server())
		items, err := filter.Poll(ctx, from...)
		if err == nil {
			err = c.take(ctx, items...)
		}
		if len(items) > 0 {
			pauses.Reset()
		} else if err == nil {
			err = pauses.Wait(ctx)
		}
		if err != nil {
			return filter, err
		}
	}
}

// read goes on from each page's cursor, and after a failure from that of the last item that it took.
func (c *Client) read(ctx context.Context) error {
	q := c.History().Query
	if cursor := c.resume(); cursor != "" {
		q = q.With("cursor", cursor)
	}
	for {
		page, err := testkit.TryRead(ctx, testkit.HTTP(c.server()), q.Stream, q.Params()...)
		if err == nil {
			err = c.take(ctx, page.Items...)
		}
		if err != nil {
			return err
		}
		q = q.With("cursor", page.Cursor).With("wait", 60)
	}
}
