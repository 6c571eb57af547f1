package client

import (
	"context"
	"encoding/json"
	"time"
)

// poller is a subscription over an HTTP filter, for a server that has no reads. It holds one poll's reply at most.
type poller struct {
	server *server
	id     string
	items  []json.RawMessage
}

// next names the cursor in every poll. A reply can be lost with no error here, if
// a proxy or the HTTPClient repeats the request.
func (p *poller) next(ctx context.Context, cursor string) (message, error) {
	for len(p.items) == 0 {
		params := []any{p.id}
		if cursor != "" {
			params = append(params, cursor)
		}
		if err := p.server.post(ctx, &p.items, encodeRequest("eth_getFilterChanges", params...)); err != nil {
			return message{}, err
		}
		if len(p.items) == 0 {
			if err := sleep(ctx, p.server.pollInterval()); err != nil {
				return message{}, err
			}
		}
	}
	item := p.items[0]
	p.items[0], p.items = nil, p.items[1:]
	return parseMessage(item), nil
}

// close deletes the filter if that is quick. Otherwise the filter expires.
func (p *poller) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = p.server.post(ctx, new(bool), encodeRequest("eth_uninstallFilter", p.id))
}
