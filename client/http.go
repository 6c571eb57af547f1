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

// longestWait stays below the 30 seconds after which some proxies give up on a reply.
const longestWait = 20 * time.Second

// readWait is how long a read may wait. It leaves half of any timeout for the search and the reply.
func (c *Client) readWait() time.Duration {
	client := cmp.Or(c.HTTPClient, http.DefaultClient)
	wait := min(longestWait, cmp.Or(max(client.Timeout, 0), callTimeout)/2)
	if transport, ok := client.Transport.(*http.Transport); ok && transport.ResponseHeaderTimeout > 0 {
		wait = min(wait, transport.ResponseHeaderTimeout/2)
	}
	return wait
}

func (c *Client) pollInterval() time.Duration { return cmp.Or(c.PollInterval, time.Second) }

// httpConnection posts each call.
type httpConnection struct{ *server }

func (c httpConnection) call(ctx context.Context, result any, request []byte) error {
	return c.post(ctx, result, request)
}

func (httpConnection) close() {}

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
