package client

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
)

// ReadOptions say where a read starts and ends. With no start it begins at
// the head, and so gives one empty page, whose cursor can start a later read.
//
// A read yields pages until one has no More. It survives outages and fails over as
// a stream does, from the last page that the loop's body finished with, and ends with
// the same errors. A server from before ethpush_read answers api.CodeMethodNotFound.
type ReadOptions struct {
	// Cursor, FromBlock and FromTime are as in Options.
	Cursor    string
	FromBlock *uint64
	FromTime  time.Time
	// ToBlock is the last block to read. Nil goes as far as Finality does.
	ToBlock  *uint64
	Finality Finality
	// Limit is the most items in a page. Zero leaves it to the server.
	Limit int

	// These are as in Options. Removals come if a re-org abandons a block of an earlier page.
	IgnoreRemoved, IncludeTimestamp, WaitForServer bool
	OnRetry                                        func(error)
}

// ReadReceipts reads the receipts that match filter, a page at a time.
func (c *Client) ReadReceipts(ctx context.Context, filter ReceiptFilter, opts ReadOptions) iter.Seq2[api.Page[*api.Receipt], error] {
	return pages[*api.Receipt](ctx, c, filter, opts)
}

// ReadAccountUpdates reads the changes that filter selects, a page at a time.
func (c *Client) ReadAccountUpdates(ctx context.Context, filter AccountFilter, opts ReadOptions) iter.Seq2[api.Page[*api.AccountUpdate], error] {
	return pages[*api.AccountUpdate](ctx, c, filter, opts)
}

// ReadTransfers reads the movements of ether and tokens that match filter, a page at a time.
func (c *Client) ReadTransfers(ctx context.Context, filter TransferFilter, opts ReadOptions) iter.Seq2[api.Page[*api.Transfer], error] {
	return pages[*api.Transfer](ctx, c, filter, opts)
}

// ReadLogs reads the logs that match filter, a page at a time.
func (c *Client) ReadLogs(ctx context.Context, filter LogFilter, opts ReadOptions) iter.Seq2[api.Page[*api.Log], error] {
	return pages[*api.Log](ctx, c, filter, opts)
}

// pages follows a stream whose messages are pages, and so retries as any stream does.
func pages[T any](ctx context.Context, c *Client, filter streamFilter, opts ReadOptions) iter.Seq2[api.Page[T], error] {
	return func(yield func(api.Page[T], error) bool) {
		f := &follower{opts: opts.stream(), subscribe: opts.openPager, handle: func(m message) (bool, error) {
			var page api.Page[T]
			if err := json.Unmarshal(m.raw, &page); err != nil {
				return false, fmt.Errorf("decoding the page up to cursor %s: %w", m.cursor, err)
			}
			return yield(page, nil) && page.More, nil
		}}
		if err := f.follow(ctx, c, filter); err != nil {
			yield(api.Page[T]{}, err)
		}
	}
}

func (o ReadOptions) stream() Options {
	return Options{
		Cursor: o.Cursor, FromBlock: o.FromBlock, FromTime: o.FromTime, Finality: o.Finality,
		IgnoreRemoved: o.IgnoreRemoved, IncludeTimestamp: o.IncludeTimestamp, WaitForServer: o.WaitForServer, OnRetry: o.OnRetry,
	}
}

// pager is a subscription whose messages are the pages of a read.
type pager struct {
	connection
	req   streamRequest
	opts  wireOptions // of the last request
	first json.RawMessage
	pause time.Duration
}

func (o ReadOptions) openPager(ctx context.Context, s *server, req streamRequest, opts wireOptions) (subscription, []byte, error) {
	conn, err := s.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	opts.Progress, opts.ToBlock, opts.Limit = nil, (*hexutil.Uint64)(o.ToBlock), o.Limit
	p, request := &pager{connection: conn, req: req, opts: opts, pause: s.pollInterval()}, req.encode(readMethod, opts)
	if err := conn.call(ctx, &p.first, request); err != nil {
		conn.close()
		// The code is also that of a key which may not name lists.
		if methodNotFound(err) && strings.Contains(err.Error(), readMethod) {
			err = api.Errorf(api.CodeMethodNotFound, "reading needs a newer ethpush server, with %s: upgrade it, or stream from a block", readMethod)
		}
		return nil, nil, err
	}
	return p, request, nil
}

func (p *pager) next(ctx context.Context, cursor string) (message, error) {
	page := p.first
	if p.first = nil; page != nil {
		return parseMessage(page), nil
	}
	if cursor == p.opts.Cursor { // the last page got nowhere
		if err := sleep(ctx, p.pause); err != nil {
			return message{}, err
		}
	}
	p.opts = p.opts.at(cursor)
	err := p.call(ctx, &page, p.req.encode(readMethod, p.opts))
	return parseMessage(page), err
}
