package testkit

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
)

// Transport is a way to take a stream.
type Transport string

// The transports.
const (
	WebSocket Transport = "websocket"
	Polling   Transport = "polling"
	Reading   Transport = "reading"
)

// EachTransport runs test as a subtest for each transport on which the server keeps the position.
func EachTransport(t *testing.T, test func(*testing.T, Transport)) {
	for _, transport := range []Transport{WebSocket, Polling} {
		t.Run(string(transport), func(t *testing.T) { test(t, transport) })
	}
}

// Feed is one subscription, filter or loop of reads, for one goroutine at a time.
type Feed struct {
	ID string
	// Conn may be changed between a filter's polls.
	Conn Conn

	socket *Socket // only for a subscription
	reader *reader // only for reads
	polled []Item
}

// Subscribe calls eth_subscribe.
func Subscribe(ctx context.Context, s *Socket, stream Stream, params ...any) (*Feed, error) {
	f := &Feed{Conn: s, socket: s}
	return f, Call(ctx, s, &f.ID, "eth_subscribe", append([]any{stream}, params...)...)
}

// NewFilter installs a filter.
func NewFilter(ctx context.Context, c Conn, stream Stream, params ...any) (*Feed, error) {
	method := map[Stream]string{Receipts: "eth_newTransactionReceiptFilter", Updates: "eth_newStorageUpdateFilter"}[stream]
	if method == "" {
		method, params = "ethpush_newFilter", append([]any{stream}, params...)
	}
	f := &Feed{Conn: c}
	return f, Call(ctx, c, &f.ID, method, params...)
}

// TryOpen starts a feed on a connection of its own, which ends with the test.
func (tr Transport) TryOpen(t testing.TB, addr string, stream Stream, params ...any) (*Feed, error) {
	t.Helper()
	switch tr {
	case Polling:
		return NewFilter(Context(t), HTTP(addr), stream, params...)
	case Reading:
		return newReadFeed(Context(t), HTTP(addr), stream, params...)
	default:
		return Subscribe(Context(t), Connect(t, addr), stream, params...)
	}
}

// Open is TryOpen for a query that must be accepted.
func (tr Transport) Open(t testing.TB, addr string, q Query) *Feed {
	t.Helper()
	f, err := tr.TryOpen(t, addr, q.Stream, q.Params()...)
	if err != nil {
		t.Fatalf("%s: %v", q, err)
	}
	return f
}

// Connect opens a socket that ends with the test.
func Connect(t testing.TB, addr string) *Socket {
	t.Helper()
	s, err := Dial(Context(t), addr)
	OK(t, err)
	t.Cleanup(s.Close)
	return s
}

// Close drops a subscription's socket. It leaves a filter installed.
func (f *Feed) Close() {
	if f.socket != nil {
		f.socket.Close()
	}
}

// Poll calls eth_getFilterChanges once, with a cursor if one is given.
func (f *Feed) Poll(ctx context.Context, cursor ...any) ([]Item, error) {
	var result json.RawMessage
	if err := Call(ctx, f.Conn, &result, "eth_getFilterChanges", append([]any{f.ID}, cursor...)...); err != nil {
		return nil, err
	}
	return parseItems(result)
}

func parseItems(array []byte) ([]Item, error) {
	results, err := splitArray(array)
	if err != nil {
		return nil, fmt.Errorf("%w: the items are no array, but %.300s", ErrMalformed, array)
	}
	items := make([]Item, len(results))
	for i, result := range results {
		if items[i], err = ParseItem(result); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
	}
	return items, nil
}

// Next waits for the next item.
func (f *Feed) Next(ctx context.Context) (it Item, err error) {
	if f.socket != nil {
		result, err := f.socket.Next(ctx, f.ID)
		if err != nil {
			return it, err
		}
		if it, err = ParseItem(result); err != nil {
			return it, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		return it, nil
	}
	for f.reader != nil && len(f.polled) == 0 {
		if f.polled, err = f.reader.next(ctx, f.Conn); err != nil {
			return it, err
		}
	}
	for pauses := pollPauses(); len(f.polled) == 0; {
		if f.polled, err = f.Poll(ctx); err == nil && len(f.polled) == 0 {
			err = pauses.Wait(ctx)
		}
		if err != nil {
			return it, err
		}
	}
	it, f.polled = f.polled[0], f.polled[1:]
	return it, nil
}

// Take waits for the next n items.
func (f *Feed) Take(t testing.TB, n int) []Item {
	t.Helper()
	ctx, items := Context(t), make([]Item, n)
	for i := range items {
		var err error
		if items[i], err = f.Next(ctx); err != nil {
			t.Fatalf("after %d items of %d: %v", i, n, err)
		}
	}
	return items
}

// Expect fails the test unless want comes next. It returns what came, which has the cursors.
func (f *Feed) Expect(t testing.TB, want ...Item) []Item {
	t.Helper()
	ctx, got := Context(t), make([]Item, len(want))
	for i := range want {
		var err error
		if got[i], err = f.Next(ctx); err != nil {
			t.Fatalf("item %d of %d: %v\nwant %s", i, len(want), err, want[i])
		}
		if got[i].text != want[i].text {
			t.Fatalf("item %d of %d:\n got %s\nwant %s", i, len(want), got[i], want[i])
		}
	}
	return got
}

// Until returns the items up to and including the marker for a block. The feed must take progress.
func (f *Feed) Until(t testing.TB, end Block) (items []Item) {
	t.Helper()
	for ctx := Context(t); ; {
		it, err := f.Next(ctx)
		if err != nil {
			t.Fatalf("after %d items, waiting for the end of block %d: %v", len(items), end.NumberU64(), err)
		}
		if items = append(items, it); it.Marker && it.Block == end.Hash() {
			return items
		}
	}
}

// Feed returns the feed of a subscription that was made with Send.
func (s *Socket) Feed(id string) *Feed { return &Feed{ID: id, Conn: s, socket: s} }
