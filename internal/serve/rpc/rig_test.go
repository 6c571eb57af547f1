package rpc_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/serve/access"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestMain(m *testing.M) {
	natstest.Main()
	testkit.Main(m)
}

// rig is a server in front of a real geth, with a proxy between them that shows what gets through.
type rig struct {
	*inprocess.Server
	t           testing.TB
	chain       *testkit.Chain
	node        *nodes.Proxy
	http, admin testkit.HTTP
}

func newRig(t testing.TB, opts rpc.Options) *rig {
	t.Helper()
	r := &rig{t: t, chain: testkit.NewChain(t, devnet.Config{})}
	r.node = nodes.NewProxy(t, r.chain.WSURL())
	r.Server = inprocess.Start(t, app.Config{Server: opts, Admin: testkit.FreeAddr(t)}, r.node.WSURL())
	r.http, r.admin = testkit.HTTP(r.Addr), testkit.HTTP(r.Config.Admin)
	testkit.AwaitReady(t, r.Addr)
	return r
}

// loopback, as a trusted proxy, makes the tests' connections count as clients.
var loopback, _ = access.ParseProxies([]string{"127.0.0.0/8"})

func limited(t testing.TB, limits quota.Limits) *rig {
	return newRig(t, rpc.Options{Limits: limits, Proxies: loopback})
}

func timed(t testing.TB, timeouts quota.Timeouts) *rig {
	return newRig(t, rpc.Options{Timeouts: timeouts, Proxies: loopback})
}

func request(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
}

var (
	status    = request("ethpush_status", "[]")
	subscribe = request("eth_subscribe", `["newHeads"]`)
)

func batchOf(n int, one string) string { return "[" + strings.Repeat(one+",", n-1) + one + "]" }

// do makes an HTTP request on a connection of its own. header is names and values in turn.
func (r *rig) do(method, path, body string, header ...string) (*http.Response, string) {
	r.t.Helper()
	req, err := http.NewRequestWithContext(testkit.Context(r.t), method, "http://"+r.Addr+path, strings.NewReader(body))
	testkit.OK(r.t, err)
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	req.Host, req.Close = req.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(req)
	testkit.OK(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testkit.OK(r.t, err)
	return response, string(text)
}

func (r *rig) post(body string, header ...string) string {
	r.t.Helper()
	_, reply := r.do(http.MethodPost, "/", body, header...)
	return reply
}

// result returns the result of a reply that must have one.
func result[T any](t testing.TB, reply string) (value T) {
	t.Helper()
	var r testkit.Reply
	if json.Unmarshal([]byte(reply), &r) != nil || r.Result == nil || r.Into(&value) != nil {
		t.Fatalf("want a result, got %.400s", reply)
	}
	return value
}

func accepted(t testing.TB, reply string) {
	t.Helper()
	if !strings.Contains(reply, `"result"`) || strings.Contains(reply, `"error"`) {
		t.Fatalf("want only results, got %.400s", reply)
	}
}

// refused checks that a reply names a limit's flag, and that the refusal was counted.
func (r *rig) refused(reply, flag string) {
	r.t.Helper()
	testkit.Contains(r.t, reply, `"code":-32005`, "(--"+flag+")")
	r.awaitRefusal(flag)
}

func (r *rig) awaitRefusal(flag string) {
	r.t.Helper()
	r.awaitMetric(fmt.Sprintf("ethpush_refusals_total{limit=%q}", flag), func(n float64) bool { return n > 0 })
}

func (r *rig) metrics() string {
	r.t.Helper()
	_, text := testkit.Get(r.t, string(r.admin), "/metrics")
	return text
}

func (r *rig) awaitMetric(series string, good func(float64) bool) {
	r.t.Helper()
	testkit.Await(r.t, func() error {
		_, rest, _ := strings.Cut(r.metrics(), "\n"+series+" ")
		var value float64
		if _, err := fmt.Sscan(rest, &value); err != nil || !good(value) {
			return fmt.Errorf("%s is %v (%w)", series, value, err)
		}
		return nil
	})
}

func is(want float64) func(float64) bool { return func(got float64) bool { return got == want } }

// wire is a TCP connection on which a test writes each byte itself.
type wire struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func connect(t testing.TB, addr string) *wire {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	testkit.OK(t, err)
	return newWire(t, conn)
}

func newWire(t testing.TB, conn net.Conn) *wire {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	testkit.OK(t, conn.SetDeadline(time.Now().Add(testkit.Timeout)))
	return &wire{conn, t, bufio.NewReader(conn)}
}

func (w *wire) write(text string) *wire {
	w.t.Helper()
	_, err := io.WriteString(w, text)
	testkit.OK(w.t, err)
	return w
}

func (w *wire) response() (code int, body string) {
	w.t.Helper()
	response, err := http.ReadResponse(w.in, nil)
	testkit.OK(w.t, err)
	text, err := io.ReadAll(response.Body)
	testkit.OK(w.t, err)
	return response.StatusCode, string(text)
}

// handshake takes whole header lines.
func handshake(path string, header ...string) string {
	return strings.Join(append([]string{"GET " + path + " HTTP/1.1", "Host: localhost", "Upgrade: websocket", "Connection: Upgrade",
		"Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="}, header...), "\r\n") + "\r\n\r\n"
}

func openSocket(t testing.TB, addr string, header ...string) *wire {
	t.Helper()
	w := connect(t, addr).write(handshake("/", header...))
	if code, body := w.response(); code != http.StatusSwitchingProtocols {
		t.Fatalf("the handshake got %d: %s", code, body)
	}
	return w
}

func (r *rig) socket(header ...string) *wire { return openSocket(r.t, r.Addr, header...) }

func masked(frames ...ws.Frame) string {
	var out bytes.Buffer
	for _, frame := range frames {
		out.Write(ws.MustCompileFrame(ws.MaskFrame(frame)))
	}
	return out.String()
}

func text(message string) ws.Frame { return ws.NewTextFrame([]byte(message)) }

// fragments splits a message into n frames, of which all but the last are empty.
func fragments(message string, n int) (frames []ws.Frame) {
	for op := ws.OpText; len(frames) < n-1; op = ws.OpContinuation {
		frames = append(frames, ws.NewFrame(op, false, nil))
	}
	return append(frames, ws.NewFrame(ws.OpContinuation, true, []byte(message)))
}

func (w *wire) expect(op ws.OpCode) string {
	w.t.Helper()
	frame, err := ws.ReadFrame(w.in) //nolint:staticcheck // deprecated for untrusted peers, and this is our server
	if testkit.OK(w.t, err); frame.Header.OpCode != op || !frame.Header.Fin {
		w.t.Fatalf("got %+v with %.200q; want opcode %d", frame.Header, frame.Payload, op)
	}
	return string(frame.Payload)
}

func (w *wire) call(message string) string {
	w.t.Helper()
	w.write(masked(text(message)))
	// On a slow machine, the socket may have been silent for long enough to be pinged.
	if first, err := w.in.Peek(1); err == nil && ws.OpCode(first[0]&0x0f) == ws.OpPing {
		w.expect(ws.OpPing)
	}
	return w.expect(ws.OpText)
}

// closedWith expects a close frame, answers it, and expects the server to hang up.
func (w *wire) closedWith(want ws.StatusCode) (reason string) {
	w.t.Helper()
	code, reason := ws.ParseCloseFrameData([]byte(w.expect(ws.OpClose)))
	if code != want {
		w.t.Fatalf("closed with %d %q; want %d", code, reason, want)
	}
	_, _ = io.WriteString(w, masked(ws.NewCloseFrame(nil))) // the server may not have waited
	if rest, _ := io.ReadAll(w.in); len(rest) > 0 {
		w.t.Fatalf("after the close frame came %q", rest)
	}
	_ = w.Close()
	return reason
}
