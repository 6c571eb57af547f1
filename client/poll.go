package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"
)

// poller is a subscription over an HTTP filter. It holds one poll's reply at most.
type poller struct {
	server *server
	id     string
	items  []json.RawMessage
}

// next names the cursor in every poll. A reply can be lost with no error here, if
// a proxy or the HTTPClient repeats the request.
func (p *poller) next(ctx context.Context, cursor string) (json.RawMessage, error) {
	for len(p.items) == 0 {
		params := []any{p.id}
		if cursor != "" {
			params = append(params, cursor)
		}
		if err := p.server.post(ctx, &p.items, encodeRequest("eth_getFilterChanges", params...)); err != nil {
			return nil, err
		}
		if len(p.items) == 0 {
			if err := sleep(ctx, cmp.Or(p.server.PollInterval, time.Second)); err != nil {
				return nil, err
			}
		}
	}
	item := p.items[0]
	p.items[0], p.items = nil, p.items[1:]
	return item, nil
}

// close deletes the filter if that is quick. Otherwise the filter expires.
func (p *poller) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = p.server.post(ctx, new(bool), encodeRequest("eth_uninstallFilter", p.id))
}

func (s *server) post(ctx context.Context, result any, request []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(request))
	if err != nil {
		return withoutURL(err)
	}
	maps.Copy(req.Header, s.Header)
	req.Header.Set("Content-Type", "application/json")
	resp, err := cmp.Or(s.HTTPClient, http.DefaultClient).Do(req)
	if err != nil {
		return withoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return readHTTPError(resp)
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	var reply envelope
	if err := json.Unmarshal(body, &reply); err != nil {
		return fmt.Errorf("the reply is not JSON-RPC: %w", err)
	}
	return reply.decodeResult(result)
}

func readHTTPError(resp *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 1024)) // the status is enough without it
	var reply envelope
	if json.Unmarshal(body, &reply) == nil && reply.Error != nil {
		body = []byte(reply.Error.Message)
	}
	return &httpError{status: resp.StatusCode, body: bytes.TrimSpace(body)}
}
