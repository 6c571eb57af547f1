package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/ethpush/ethpush/api"
)

// callTimeout bounds one request. It leaves room for the five seconds that a
// server may take to catch up with a cursor, for a read's wait, and for a full reply.
const callTimeout = time.Minute

// server is one of a Client's URLs.
type server struct {
	*Client
	url    string
	name   string // the URL without the parts that may hold a key
	socket bool
}

func (c *Client) servers() ([]*server, error) {
	if len(c.URLs) == 0 {
		return nil, errors.New("the client has no URL")
	}
	servers := make([]*server, len(c.URLs))
	for i, raw := range c.URLs {
		u, err := url.Parse(raw)
		socket := err == nil && (u.Scheme == "ws" || u.Scheme == "wss")
		if err != nil || u.Host == "" || !socket && u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("URL %d is not of the form ws://host:port, or the same with wss, http or https", i+1)
		}
		servers[i] = &server{Client: c, url: raw, name: u.Scheme + "://" + u.Host, socket: socket}
	}
	return servers, nil
}

// wrap names the server in err.
func (s *server) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.name, err)
}

// subscribe starts a stream in the best way that the server has.
func subscribe(ctx context.Context, s *server, req streamRequest, opts wireOptions) (subscription, []byte, error) {
	if !s.socket {
		r, request, err := startReader(ctx, s, req, opts)
		if !methodNotFound(err) {
			return r, request, err
		}
		p, request := &poller{server: s}, req.encodeNewFilter(opts)
		return p, request, s.post(ctx, &p.id, request)
	}
	conn, err := s.dial(ctx)
	if err != nil {
		return nil, nil, err
	}
	request := req.encode("eth_subscribe", opts)
	if err := conn.call(ctx, new(string), request); err != nil {
		conn.close()
		return nil, nil, err
	}
	return conn, request, nil
}

func methodNotFound(err error) bool {
	rpc, ok := errors.AsType[*api.Error](err)
	return ok && rpc.Code == api.CodeMethodNotFound
}

// connection makes calls, one at a time.
type connection interface {
	call(ctx context.Context, result any, request []byte) error
	close()
}

func (s *server) connect(ctx context.Context) (connection, error) {
	if !s.socket {
		return httpConnection{s}, nil
	}
	return s.dial(ctx)
}

// callOnce makes one call outside any stream.
func (s *server) callOnce(ctx context.Context, result any, method string, params ...any) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return s.wrap(err)
	}
	defer conn.close()
	return s.wrap(conn.call(ctx, result, encodeRequest(method, params...)))
}

func encodeRequest(method string, params ...any) []byte {
	request, _ := json.Marshal(struct { // our parameters always marshal
		Version string `json:"jsonrpc"`
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  []any  `json:"params"`
	}{"2.0", 1, method, append([]any{}, params...)})
	return request
}

// envelope is a reply or a notification.
type envelope struct {
	ID     json.RawMessage `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  *api.Error      `json:"error"`
	Params struct {
		Result json.RawMessage `json:"result"`
	} `json:"params"`
}

func (m *envelope) decodeResult(result any) error {
	if m.Error != nil {
		return m.Error
	}
	if err := json.Unmarshal(m.Result, result); err != nil {
		return fmt.Errorf("decoding the reply: %w", err)
	}
	return nil
}

// httpError is a refusal that isn't JSON-RPC.
type httpError struct {
	status int
	body   []byte
}

func (e *httpError) Error() string {
	return fmt.Sprintf("HTTP %d %s: %.200q", e.status, http.StatusText(e.status), e.body)
}

// withoutURL unwraps the error of an HTTP request, whose text has the whole URL.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
