package testkit

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Page is the result of ethpush_read.
type Page struct {
	Items       []Item
	Cursor      string
	BlockNumber uint64
	More        bool
}

// TryRead calls ethpush_read once.
func TryRead(ctx context.Context, c Conn, stream Stream, params ...any) (Page, error) {
	var result json.RawMessage
	if err := Call(ctx, c, &result, "ethpush_read", append([]any{stream}, params...)...); err != nil {
		return Page{}, err
	}
	return ParsePage(result)
}

// Read is TryRead over HTTP, for a query that must be accepted.
func Read(t testing.TB, addr string, q Query) Page {
	t.Helper()
	page, err := TryRead(Context(t), HTTP(addr), q.Stream, q.Params()...)
	if err != nil {
		t.Fatalf("%s: %v", q, err)
	}
	return page
}

// ParsePage reads a result of ethpush_read, which must have all its fields.
func ParsePage(result []byte) (Page, error) {
	var raw struct {
		Items       json.RawMessage
		Cursor      string
		BlockNumber *hexutil.Uint64
		More        *bool
	}
	if err := json.Unmarshal(result, &raw); err != nil || raw.Cursor == "" || raw.BlockNumber == nil || raw.More == nil {
		return Page{}, fmt.Errorf("%w: a read returned no page, but %.300s", ErrMalformed, result)
	}
	items, err := parseItems(raw.Items)
	return Page{items, raw.Cursor, uint64(*raw.BlockNumber), *raw.More}, err
}

// reader is a loop of reads, each from the cursor of the one before.
type reader struct {
	stream Stream
	filter map[string]any
	rest   []any
}

// newReadFeed makes the first read, which fixes the start and doesn't wait.
func newReadFeed(ctx context.Context, c Conn, stream Stream, params ...any) (*Feed, error) {
	f := &Feed{Conn: c, reader: &reader{stream: stream, rest: params[1:]}}
	err := json.Unmarshal(Must(json.Marshal(params[0])), &f.reader.filter)
	if err == nil {
		f.polled, err = f.reader.next(ctx, c)
	}
	return f, err
}

func (r *reader) next(ctx context.Context, c Conn) ([]Item, error) {
	page, err := TryRead(ctx, c, r.stream, append([]any{r.filter}, r.rest...)...)
	if err == nil {
		r.filter["cursor"], r.filter["wait"] = page.Cursor, 60
	}
	return page.Items, err
}
