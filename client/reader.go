package client

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
)

// reader is a subscription made of reads that wait. It holds one page at most.
//
// A server remembers nothing between reads, and ends each page with a marker. So it is
// the reader that keeps track of which markers a subscription would have had.
type reader struct {
	server *server
	req    streamRequest
	opts   wireOptions // with the next read's cursor
	unread []message
	// notBefore delays the read after one that got nowhere, should a server not wait.
	notBefore time.Time

	started, caughtUp bool
	matched           bool   // an item has come since the last marker
	marker            string // the last marker's cursor
	markedAt          time.Time
}

// errReadsGone has the follower subscribe again, and so choose between reads and a filter again.
var errReadsGone = errors.New("the server no longer takes this read")

// startReader makes the first read. That doesn't wait, so the stream's position is fixed at once.
func startReader(ctx context.Context, s *server, req streamRequest, opts wireOptions) (*reader, []byte, error) {
	r := &reader{server: s, req: req, opts: opts}
	first := r.nextRead()
	if first.Wait = 0; first.Cursor != "" {
		// A read from a cursor has no opening marker, but one that may go nowhere ends with it.
		first.ToBlock = new(hexutil.Uint64(0))
	}
	return r, req.encode(readMethod, first), r.read(ctx, first)
}

func (r *reader) next(ctx context.Context, _ string) (message, error) {
	for len(r.unread) == 0 {
		if err := sleep(ctx, time.Until(r.notBefore)); err != nil {
			return message{}, err
		}
		if err := r.read(ctx, r.nextRead()); methodNotFound(err) {
			return message{}, errReadsGone
		} else if err != nil {
			return message{}, err
		}
	}
	m := r.unread[0]
	r.unread[0], r.unread = message{}, r.unread[1:]
	return m, nil
}

func (*reader) close() {}

func (r *reader) nextRead() wireOptions {
	opts := r.opts
	if !r.started {
		// This gets the marker for the block before a start that is yet to come, as soon as there is one.
		opts.Progress, opts.Limit = new(0.0), 1
	}
	if !r.started || r.caughtUp { // a wait would hold back the marker that says it has caught up
		opts.Wait = r.server.readWait().Seconds()
	}
	return opts
}

func (r *reader) read(ctx context.Context, opts wireOptions) error {
	began := time.Now()
	var page api.Page[json.RawMessage]
	if err := r.server.post(ctx, &page, r.req.encode(readMethod, opts)); err != nil {
		return err
	}
	if page.Cursor == "" {
		return stopped{r.server.wrap(errNoCursor)}
	}
	for _, raw := range page.Items {
		if m := parseMessage(raw); r.due(m) {
			r.unread = append(r.unread, m)
		}
	}
	if page.Cursor == opts.Cursor && (opts.Wait > 0 || page.More) {
		r.notBefore = began.Add(min(r.server.pollInterval(), r.server.readWait()))
	}
	r.opts = r.opts.at(page.Cursor)
	r.caughtUp = r.caughtUp || r.started && !page.More && opts.ToBlock == nil
	return nil
}

// due reports whether a subscription would have sent m, and if so counts it as sent.
func (r *reader) due(m message) bool {
	if m.progress == nil {
		r.started, r.matched = true, true
		return true
	}
	early := r.caughtUp && time.Since(r.markedAt).Seconds() < *r.opts.Progress
	if !r.matched && (early || m.cursor == r.marker) {
		return false
	}
	r.started, r.matched, r.marker, r.markedAt = true, false, m.cursor, time.Now()
	return true
}
