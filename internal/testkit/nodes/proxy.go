package nodes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/go-faster/jx"
)

// Fault changes a round trip. It is called from many goroutines.
type Fault func(*Exchange)

// Traffic is what has passed through a Proxy.
type Traffic struct {
	RoundTrips int
	// Bytes are those of the replies.
	Bytes int
	// Calls counts each method.
	Calls map[string]int
}

// Proxy stands in front of a node, for HTTP and WebSocket, at any path. Its
// methods are safe for concurrent use.
type Proxy struct {
	server  *httptest.Server
	client  *http.Client
	backend backend
	muted   atomic.Bool
	serving sync.WaitGroup
	// imitation is never nil: the zero Profile changes nothing.
	imitation atomic.Pointer[imitation]

	mu      sync.Mutex
	target  string
	fault   Fault
	traffic Traffic
	up      context.Context // ends with an outage
	cut     context.CancelFunc
}

// NewProxy starts a proxy for a node that serves HTTP and WebSocket at one
// address. target is either URL.
func NewProxy(t testing.TB, target string) *Proxy {
	p := &Proxy{client: &http.Client{Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 16}}}
	p.backend = p.askTarget
	p.SetTarget(target)
	p.SetOutage(false)
	p.TakeTraffic()
	p.Imitate(Profile{})
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.Listener = &limitedListener{Listener: p.server.Listener, proxy: p}
	p.server.Start()
	t.Cleanup(func() {
		p.SetOutage(true)
		p.server.Close()
		p.serving.Wait()
		p.client.CloseIdleConnections()
	})
	return p
}

// HTTPURL returns the proxy's HTTP endpoint.
func (p *Proxy) HTTPURL() string { return p.server.URL }

// WSURL returns the proxy's WebSocket endpoint.
func (p *Proxy) WSURL() string { return "ws" + strings.TrimPrefix(p.server.URL, "http") }

// SetTarget puts another node behind the proxy. Open subscriptions stay with the old one.
func (p *Proxy) SetTarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = strings.Replace(target, "ws://", "http://", 1)
}

// SetFault replaces the fault; nil means none.
func (p *Proxy) SetFault(fault Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = fault
}

// SetOutage cuts every connection, also in the middle of a call, and hangs up
// on new ones until it is lifted.
func (p *Proxy) SetOutage(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if down {
		p.cut()
	} else if p.up == nil || p.up.Err() != nil {
		p.up, p.cut = context.WithCancel(context.Background())
	}
}

// SetMuted drops notifications, while calls and pings go on working.
func (p *Proxy) SetMuted(muted bool) { p.muted.Store(muted) }

// TakeTraffic returns the traffic since it was last called.
func (p *Proxy) TakeTraffic() Traffic {
	p.mu.Lock()
	defer p.mu.Unlock()
	traffic := p.traffic
	p.traffic = Traffic{Calls: map[string]int{}}
	return traffic
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.serving.Add(1)
	defer p.serving.Done()
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.up)
	p.mu.Unlock()
	defer cancel()
	if ctx.Err() == nil && r.Header.Get("Upgrade") != "" {
		p.serveSocket(ctx, w, r)
		return
	}
	defer context.AfterFunc(r.Context(), cancel)()
	message, _ := io.ReadAll(r.Body) // one cut short fails to decode
	x := p.exchange(ctx, r, message, nil)
	if x.HangUp {
		panic(http.ErrAbortHandler)
	}
	if x.RetryAfter != "" {
		w.Header().Set("Retry-After", x.RetryAfter)
	}
	if x.Status != 0 {
		w.WriteHeader(x.Status)
	}
	_, _ = w.Write(x.Body)
}

// exchange runs one round trip, and leaves the reply in Body. A subscription goes to subscribe.
func (p *Proxy) exchange(ctx context.Context, r *http.Request, message []byte, subscribe func(*Call)) *Exchange {
	x := &Exchange{Request: r, ctx: ctx, proxy: p}
	if x.HangUp = ctx.Err() != nil || x.decode(message) != nil; x.HangUp {
		return x
	}
	p.mu.Lock()
	fault := p.fault
	p.traffic.RoundTrips++
	for _, c := range x.Calls {
		p.traffic.Calls[c.Method]++
	}
	p.mu.Unlock()
	done := p.imitation.Load().admit(x)
	defer done()
	if subscribe != nil && !x.Batch && x.Calls[0].Method == "eth_subscribe" && x.Calls[0].Error == nil {
		subscribe(x.Calls[0]) // first, since Forward goes over HTTP
	}
	if fault != nil {
		fault(x)
	}
	if x.Body == nil && x.Status == 0 && !x.HangUp {
		x.Forward()
		x.Body = x.Encode()
	}
	x.HangUp = x.HangUp || ctx.Err() != nil
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traffic.Bytes += len(x.Body)
	return x
}

func (p *Proxy) serveSocket(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	conn.SetReadLimit(-1)
	ctx, hangUp := context.WithCancel(ctx)
	var work sync.WaitGroup
	defer work.Wait()
	defer conn.CloseNow() //nolint:errcheck // it may be closed already
	defer hangUp()
	for {
		_, message, err := conn.Read(ctx)
		if err != nil {
			return
		}
		work.Go(func() {
			var feed *websocket.Conn
			x := p.exchange(ctx, r, message, func(c *Call) { feed = p.subscribe(ctx, c, message) })
			if x.Status == http.StatusTooManyRequests {
				x.Body = []byte(`{"jsonrpc":"2.0","id":null,"error":{"code":429,"message":"slow down"}}`)
			} else if x.Status != 0 || x.HangUp {
				hangUp()
			}
			if ctx.Err() == nil {
				_ = conn.Write(ctx, websocket.MessageText, x.Body) // the next read fails too
			}
			if feed != nil {
				p.relay(ctx, feed, conn)
				hangUp()
			}
		})
	}
}

// subscribe opens a socket to the node for one subscription, and answers c.
func (p *Proxy) subscribe(ctx context.Context, c *Call, message []byte) *websocket.Conn {
	c.Fail(-32601, "the method eth_subscribe is not available")
	if p.currentTarget() == "" {
		return nil
	}
	c.Fail(-32603, "the node is gone")
	feed, _, err := websocket.Dial(ctx, p.currentTarget(), &websocket.DialOptions{HTTPClient: p.client})
	if err != nil {
		return nil
	}
	feed.SetReadLimit(-1)
	_ = feed.Write(ctx, websocket.MessageText, message) // the read fails too
	var a answer
	if _, reply, err := feed.Read(ctx); err == nil && jx.DecodeBytes(reply).Obj(a.readMember) == nil {
		c.Result, c.Error = a.Result, a.Error
	}
	return feed
}

func (p *Proxy) relay(ctx context.Context, from, to *websocket.Conn) {
	defer from.CloseNow() //nolint:errcheck // it may be closed already
	for {
		_, message, err := from.Read(ctx)
		if err != nil || !p.muted.Load() && to.Write(ctx, websocket.MessageText, message) != nil {
			return
		}
	}
}

func (p *Proxy) currentTarget() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.target
}

type answer struct {
	ID            int
	Result, Error json.RawMessage
}

// readMember uses jx, because encoding/json is slow over a block's receipts under the race detector.
func (a *answer) readMember(d *jx.Decoder, key string) (err error) {
	var raw jx.Raw
	switch key {
	case "id":
		a.ID, err = d.Int()
	case "result":
		raw, err = d.Raw()
		a.Result = slices.Clip(bytes.TrimSpace(raw))
	case "error":
		raw, err = d.Raw()
		a.Error = slices.Clip(bytes.TrimSpace(raw))
	default:
		err = d.Skip()
	}
	return err
}

func (p *Proxy) askTarget(ctx context.Context, calls []*Call) error {
	batch := make([]map[string]any, len(calls))
	for i, c := range calls {
		if batch[i] = map[string]any{"jsonrpc": "2.0", "id": i, "method": c.Method}; c.Params != nil {
			batch[i]["params"] = c.Params
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.currentTarget(), bytes.NewReader(mustMarshal(batch)))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := p.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	var answers []answer
	err = jx.DecodeBytes(body).Arr(func(d *jx.Decoder) error {
		answers = append(answers, answer{})
		return d.Obj(answers[len(answers)-1].readMember)
	})
	if err != nil {
		return err
	}
	if len(answers) != len(calls) {
		return errors.New("the node did not answer each call")
	}
	for _, a := range answers {
		calls[a.ID].Result, calls[a.ID].Error = a.Result, a.Error
	}
	return nil
}
