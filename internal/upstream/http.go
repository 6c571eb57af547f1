package upstream

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

type roundTripper interface {
	roundTrip(ctx context.Context, message []byte) (response, error)
}

// transport carries messages to one node. Each round trip has a connection or an
// HTTP/2 stream to itself, so a slow or huge reply holds up no other.
type transport interface {
	roundTripper
	closeIdle()
	close()
}

const (
	// idleTime is how long an unused connection is kept. Gateways drop theirs after about a minute.
	idleTime = 30 * time.Second
	// dialTime bounds a TCP connection's set-up.
	dialTime = 5 * time.Second
	// maxRetryAfter keeps a mistaken header from stopping the server for days.
	maxRetryAfter = 10 * time.Minute
)

func newTransport(e *endpoint, connections int, limit int64) transport {
	if e.isHTTP() {
		return &httpTransport{endpoint: e, limit: limit, client: newHTTPClient(e, connections)}
	}
	return &socketPool{endpoint: e, limit: limit}
}

func newHTTPClient(e *endpoint, connections int) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: dialTime}).DialContext,
			ForceAttemptHTTP2:   e.isHTTP(),
			HTTP2:               &http.HTTP2Config{SendPingTimeout: idleTime / 2},
			MaxConnsPerHost:     connections,
			MaxIdleConnsPerHost: connections,
			IdleConnTimeout:     idleTime,
			// On loopback gzip costs both sides more than the bytes do.
			DisableCompression: e.isLoopback(),
		},
		// A redirect would take our headers to a host that the operator didn't name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type httpTransport struct {
	*endpoint
	limit  int64
	client *http.Client
}

func (t *httpTransport) roundTrip(ctx context.Context, message []byte) (response, error) {
	var reused atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { reused.Store(false) },
		GotConn: func(conn httptrace.GotConnInfo) { reused.Store(conn.Reused) },
	})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url.String(), bytes.NewReader(message))
	if err != nil {
		return response{}, netFailure(unreachable, err)
	}
	req.Header = t.header()
	req.Header.Set("Content-Type", "application/json")
	req.Host = req.Header.Get("Host")
	resp, err := t.client.Do(req)
	if err != nil {
		if err = netFailure(broken, err); !reused.Load() {
			err = onNewConnection(err)
		}
		return response{}, err
	}
	defer resp.Body.Close()
	body, err := readBody(ctx, resp, t.limit)
	if err != nil {
		return response{}, netFailure(broken, err)
	}
	replies, err := parseReplies(body)
	if resp.StatusCode == http.StatusOK {
		return response{replies, retryAfter(resp.Header)}, err
	}
	f := statusFailure(resp)
	if len(replies) > 0 {
		// Some nodes send their ordinary errors, and those for their limits, with a 4xx or 5xx status.
		says := refusalIn(replies[0].Error)
		namesLimit := says.throttles() || says == tooLarge && f.kind != oversized
		if (replies[0].ID != 0 || namesLimit) && f.kind != throttled && f.status != http.StatusUnauthorized {
			return response{replies: replies}, nil
		}
		f.answer = replies[0].Error
	}
	return response{}, f
}

func (t *httpTransport) closeIdle() { t.client.CloseIdleConnections() }

func (t *httpTransport) close() { t.closeIdle() }

func readBody(ctx context.Context, resp *http.Response, limit int64) ([]byte, error) {
	m := meterOf(ctx)
	switch {
	case resp.ContentLength > limit:
		return nil, tooLong(limit)
	case resp.ContentLength < 0:
		return readMessage(meteredReader{resp.Body, func(n int) error { return m.add(ctx, n) }}, limit)
	}
	if err := m.add(ctx, int(resp.ContentLength)); err != nil {
		return nil, err
	}
	body := make([]byte, resp.ContentLength)
	_, err := io.ReadFull(resp.Body, body)
	return body, err
}

// statusFailure describes a refused request or handshake.
func statusFailure(resp *http.Response) *failure {
	f := failf(refused, "HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	f.status, f.retryAfter = resp.StatusCode, retryAfter(resp.Header)
	switch {
	case f.status == http.StatusTooManyRequests || f.retryAfter > 0:
		f.kind = throttled
	case f.status == http.StatusRequestEntityTooLarge:
		f.kind = oversized
	case f.status >= http.StatusInternalServerError || f.status == http.StatusRequestTimeout:
		f.kind = broken
	}
	return f
}

func retryAfter(h http.Header) time.Duration {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if when, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(when), 0), maxRetryAfter)
	}
	return 0
}

// netFailure turns err into a failure, of kind k unless err shows otherwise.
func netFailure(k kind, err error) *failure {
	var (
		known   *failure
		withURL *url.Error
		op      *net.OpError
	)
	if errors.As(err, &known) {
		same := *known // a closed socket's failure may be handed out more than once
		return &same
	}
	if errors.As(err, &withURL) {
		err = withURL.Err
	}
	if errors.As(err, &op) && op.Op == "dial" {
		return failf(unreachable, "cannot connect: %s", strings.TrimPrefix(op.Err.Error(), "connect: "))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return failf(k, "the connection was closed")
	}
	return failf(k, "%v", err)
}
