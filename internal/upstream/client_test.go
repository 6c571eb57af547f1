package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	gethnode "github.com/ethereum/go-ethereum/node"
	"github.com/ethereum/go-ethereum/rpc"
	"go.uber.org/goleak"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func dial(t testing.TB, cfg Config, urls ...string) *Client {
	t.Helper()
	cfg.URLs, cfg.Timeout = urls, cmp.Or(cfg.Timeout, 5*time.Minute)
	c, err := Dial(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// service is served by go-ethereum's own RPC server, in the eth namespace.
type service struct{}

func (service) ChainId() hexutil.Uint64        { return 7 }
func (service) BlockNumber() hexutil.Uint64    { return 1 }
func (service) GetEcho(value any) any          { return value }
func (service) GetLong(bytes int) string       { return strings.Repeat("x", bytes) }
func (service) GetNothing(ctx context.Context) { <-ctx.Done() }

// server is go-ethereum's RPC server on all three transports.
type server struct {
	*rpc.Server
	urls map[string]string
}

func startServer(t testing.TB, wrap func(http.Handler) http.Handler) *server {
	return serveOn(t, rpc.NewServer(), wrap)
}

func serveOn(t testing.TB, geths *rpc.Server, wrap func(http.Handler) http.Handler) *server {
	s := &server{Server: geths}
	if err := s.RegisterName("eth", service{}); err != nil {
		t.Fatal(err)
	}
	sockets := s.WebsocketHandler(nil)
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			sockets.ServeHTTP(w, r)
		} else {
			s.ServeHTTP(w, r)
		}
	})
	if wrap != nil {
		handler = wrap(handler)
	}
	web, path := httptest.NewServer(handler), filepath.Join(t.TempDir(), "ipc")
	listener := testkit.Must(net.Listen("unix", path))
	var serving sync.WaitGroup
	serving.Go(func() { _ = s.ServeListener(listener) })
	t.Cleanup(func() { _ = listener.Close(); s.Stop(); web.Close(); serving.Wait() })
	s.urls = map[string]string{"http": web.URL, "ws": strings.Replace(web.URL, "http", "ws", 1), "ipc": path}
	return s
}

// throughProxy runs test over HTTP and over WebSocket, with a proxy in front of a server.
func throughProxy(t *testing.T, cfg Config, test func(*testing.T, *nodes.Proxy, *Client)) {
	t.Parallel()
	for _, scheme := range []string{"http", "ws"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			p := nodes.NewProxy(t, startServer(t, nil).urls["http"])
			c := dial(t, cfg, strings.Replace(p.HTTPURL(), "http", scheme, 1))
			p.TakeTraffic()
			test(t, p, c)
		})
	}
}

// echo sends a batch, and checks that each call gets its own answer.
func echo(t *testing.T, c *Client, calls int) {
	t.Helper()
	batch := make([]Request, calls)
	for i := range batch {
		batch[i] = Request{Method: "eth_getEcho", Params: []any{i}}
	}
	if err := c.Batch(t.Context(), batch); err != nil {
		t.Fatal(err)
	}
	for i, r := range batch {
		if string(r.Result) != fmt.Sprint(i) || r.Err != nil {
			t.Fatalf("call %d got %s, %v", i, r.Result, r.Err)
		}
	}
}

func TestTransports(t *testing.T) {
	for name, url := range startServer(t, nil).urls {
		t.Run(name, func(t *testing.T) {
			c := dial(t, Config{}, url)
			if c.ChainID() != 7 {
				t.Errorf("chain %d", c.ChainID())
			}
			echo(t, c, 2500)
			tricky := []any{`}]"\`, `\\"{[`, nil, map[string]any{"é": []any{}}}
			if got := testkit.Must(c.Call(t.Context(), "eth_getEcho", tricky)); string(got) != string(testkit.Must(json.Marshal(tricky))) {
				t.Errorf("got %s", got)
			}
			if got := testkit.Must(c.Call(t.Context(), "eth_getEcho", json.RawMessage("[null]"))); string(got) != "[null]" {
				t.Errorf("got %s", got)
			}
			if _, err := c.Call(t.Context(), "eth_absent"); !Unsupported(err) {
				t.Errorf("an absent method: %v", err)
			}
			if got := testkit.Must(c.Call(t.Context(), "eth_getLong", 41<<20)); len(got) != 41<<20+2 {
				t.Errorf("read %d bytes of a long reply", len(got))
			}
			var callers sync.WaitGroup
			for range 10 {
				callers.Go(func() { echo(t, c, 20) })
			}
			callers.Wait()
		})
	}
}

func TestCloseEndsCallsAndLeavesNothing(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Run("calls", func(t *testing.T) {
		p := nodes.NewProxy(t, startServer(t, nil).urls["http"])
		c := dial(t, Config{Timeout: time.Hour}, p.WSURL(), p.HTTPURL())
		c.Heads(func(json.RawMessage) {}, func(error) {})
		ended := make(chan error, 2)
		go func() { _, err := c.Call(context.Background(), "eth_getNothing"); ended <- err }()
		go func() { _, err := c.Forward(context.Background(), "eth_getNothing", nil); ended <- err }()
		arrived := 0
		testkit.Eventually(t, "both calls hang", func() bool { arrived += p.TakeTraffic().Calls["eth_getNothing"]; return arrived == 2 })
		c.Close()
		if one, other := <-ended, <-ended; one == nil || other == nil {
			t.Error("a call succeeded")
		}
	})
	goleak.VerifyNone(t, before)
}

func TestDialSaysWhatToDo(t *testing.T) {
	t.Parallel()
	status := func(code int) string {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>\nno\n", code) }))
		t.Cleanup(s.Close)
		return s.URL
	}
	closed := httptest.NewServer(nil)
	defer closed.Close()
	chain7, chain8 := startServer(t, nil).urls["ws"], testkit.NewChainWithID(t, 8).HTTPURL()
	unauthorized := status(http.StatusUnauthorized)
	closed.Close()
	for _, c := range []struct {
		urls []string
		want string
	}{
		{nil, "give a node's URL with --upstream"},
		{[]string{closed.URL}, "connection refused; check that the node is running"},
		{[]string{"ws" + closed.URL[4:]}, "connection refused; check that the node is running"},
		{[]string{filepath.Join(t.TempDir(), "geth.ipc")}, "no such file or directory; check that the node is running"},
		{[]string{"localhost:8545"}, "upstream 1 is not a node's address: give a ws://"},
		{[]string{chain7, "ftp://localhost"}, "upstream 2 is not a node's address"},
		{[]string{unauthorized}, "HTTP 401 Unauthorized; check the key"},
		{[]string{"ws" + unauthorized[4:]}, "HTTP 401 Unauthorized to the WebSocket handshake; check the key"},
		{[]string{status(http.StatusOK)}, "the reply is not JSON-RPC"},
		{[]string{"ws" + status(http.StatusOK)[4:]}, "the right one of http and ws"},
		{[]string{chain7, chain8}, "is on chain 8, but " + chain7 + " is on chain 7"},
	} {
		_, err := Dial(t.Context(), Config{URLs: c.urls})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%v: got %v, want one line with %q", c.urls, err, c.want)
		}
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	t.Parallel()
	elsewhere := nodes.NewProxy(t, startServer(t, nil).urls["http"])
	s := httptest.NewServer(http.RedirectHandler(elsewhere.HTTPURL(), http.StatusTemporaryRedirect))
	defer s.Close()
	for _, url := range []string{s.URL, "ws" + s.URL[4:]} {
		if _, err := Dial(t.Context(), Config{URLs: []string{url}}); err == nil || !strings.Contains(err.Error(), "HTTP 307") {
			t.Errorf("got %v", err)
		}
	}
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	secret := []byte(strings.Repeat("s", 32))
	// geth's own check of tokens is the oracle.
	guarded := startServer(t, func(h http.Handler) http.Handler { return gethnode.NewWSHandlerStack(h, secret) })
	var last atomic.Pointer[http.Request]
	watched := startServer(t, func(h http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { last.Store(r); h.ServeHTTP(w, r) })
	})
	for _, scheme := range []string{"http", "ws"} {
		echo(t, dial(t, Config{JWTSecret: secret}, guarded.urls[scheme]), 2)
		if _, err := Dial(t.Context(), Config{URLs: []string{guarded.urls[scheme]}, JWTSecret: secret[1:]}); err == nil {
			t.Error("a wrong secret was accepted")
		}
		url := strings.Replace(watched.urls[scheme], "//", "//ann:p%40ss@", 1) + "/v3/key?a=b"
		dial(t, Config{Headers: http.Header{"x-api-key": {"k"}}}, url)
		r := last.Load()
		user, password, _ := r.BasicAuth()
		got := fmt.Sprintln(user, password, r.RequestURI, r.Header["X-Api-Key"], r.Header["Accept-Encoding"])
		if want := "ann p@ss /v3/key?a=b [k] []\n"; got != want {
			t.Errorf("%s: got %q, want %q", scheme, got, want)
		}
	}
}

func TestTimeouts(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		c.cfg.Timeout = 50 * time.Millisecond
		if _, err := c.Call(t.Context(), "eth_getNothing"); err == nil || !strings.Contains(err.Error(), "no answer in 50ms") {
			t.Errorf("got %v", err)
		}
		p.SetFault(func(x *nodes.Exchange) { x.Delay(time.Hour) })
		if _, err := c.Call(t.Context(), "debug_traceBlockByHash"); err == nil || !strings.Contains(err.Error(), "no answer in 500ms") {
			t.Errorf("got %v", err)
		}
		p.SetFault(nil)
		c.cfg.Timeout = time.Minute
		echo(t, c, 3) // no late answer is taken for these
	})
}

func TestUnsupported(t *testing.T) {
	for e, want := range map[*api.Error]bool{
		{Code: -32601, Message: "Method not found"}:                                 true,
		{Code: -32004, Message: "Method eth_getBlockReceipts is not supported"}:     true,
		{Code: -32600, Message: "Unsupported method: debug_traceBlockByHash"}:       true,
		{Code: -32000, Message: "the method x does not exist/is not available"}:     true,
		{Code: -32000, Message: "header not found"}:                                 false,
		{Code: -32004, Message: "historical state is not available in path scheme"}: false,
	} {
		if Unsupported(fmt.Errorf("wrapped: %w", e)) != want {
			t.Errorf("%v: want %v", e, want)
		}
	}
	if Unsupported(errors.New("method not found")) {
		t.Error("an error that is not a node's was taken for one")
	}
}
