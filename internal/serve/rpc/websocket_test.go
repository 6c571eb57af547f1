package rpc_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"go.uber.org/goleak"

	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestFramesInEveryLegalShape(t *testing.T) {
	r := newRig(t, rpc.Options{})
	socket := r.socket()

	euro := strings.Replace(status, `"id":1`, `"id":"€"`, 1)
	cut := strings.Index(euro, "€") + 1
	socket.write(masked(
		ws.NewFrame(ws.OpText, false, []byte(euro[:cut])),
		ws.NewPingFrame([]byte("between")), ws.NewPongFrame([]byte("unasked")),
		ws.NewFrame(ws.OpContinuation, true, []byte(euro[cut:])),
	))
	testkit.Contains(t, socket.expect(ws.OpPong), "between")
	testkit.Contains(t, socket.expect(ws.OpText), `"id":"€","result"`)

	accepted(t, socket.write(masked(ws.NewBinaryFrame([]byte(status)))).expect(ws.OpText))
	for _, b := range []byte(masked(text(status))) {
		socket.write(string([]byte{b}))
	}
	accepted(t, socket.expect(ws.OpText))

	// Both directions cross the sizes at which a frame's length changes its form.
	for _, size := range []int{125, 126, 65535, 65536} {
		const reply = `{"jsonrpc":"2.0","id":"","result":[]}`
		id := strings.Repeat("x", size-len(reply))
		if got := socket.call(`{"jsonrpc":"2.0","method":"eth_accounts","id":"` + id + `"}`); len(got) != size {
			t.Errorf("got %d bytes; want %d", len(got), size)
		}
	}

	eager := connect(t, r.Addr).write(handshake("/") + masked(text(status)))
	if code, _ := eager.response(); code != http.StatusSwitchingProtocols {
		t.Fatalf("the handshake got %d", code)
	}
	accepted(t, eager.expect(ws.OpText))
	accepted(t, eager.call(status))
}

func TestClosingAndBreachesOfTheProtocol(t *testing.T) {
	r := newRig(t, rpc.Options{})
	goodbye := func(code ws.StatusCode, reason string) string {
		return masked(ws.NewCloseFrame(ws.NewCloseFrameBody(code, reason)))
	}
	reserved := text(status)
	reserved.Header.Rsv = 4
	for name, c := range map[string]struct {
		sent string
		want ws.StatusCode
	}{
		"a normal close":             {goodbye(1000, "bye"), 1000},
		"an application's close":     {goodbye(4999, ""), 4999},
		"a close with no code":       {masked(ws.NewCloseFrame(nil)), 0},
		"a request after the close":  {goodbye(1001, "") + masked(text(status)), 1001},
		"half a close code":          {masked(ws.NewCloseFrame([]byte{3})), 1002},
		"a code that is never sent":  {goodbye(1005, ""), 1002},
		"an unassigned code":         {goodbye(2999, ""), 1002},
		"a reason that is not UTF-8": {goodbye(1000, "\xff"), 1007},
		"text that is not UTF-8":     {masked(text("\xed\xa0\x80")), 1007},
		"no mask":                    {string(ws.MustCompileFrame(text(status))), 1002},
		"a reserved bit":             {masked(reserved), 1002},
		"a reserved opcode":          {masked(ws.NewFrame(3, true, nil)), 1002},
		"a long ping":                {masked(ws.NewPingFrame(make([]byte, 126))), 1002},
		"a fragmented ping":          {masked(ws.NewFrame(ws.OpPing, false, nil)), 1002},
		"a lone continuation":        {masked(ws.NewFrame(ws.OpContinuation, true, nil)), 1002},
		"a message within a message": {masked(ws.NewFrame(ws.OpText, false, nil), text(status)), 1002},
		"a negative length":          {"\x81\xff" + strings.Repeat("\xff", 12), 1002},
	} {
		t.Run(name, func(t *testing.T) { openSocket(t, r.Addr).write(c.sent).closedWith(c.want) })
	}
	if code, _ := connect(t, r.Addr).write(strings.Replace(handshake("/"), "Version: 13", "Version: 8", 1)).response(); code != http.StatusUpgradeRequired {
		t.Errorf("an old version got %d", code)
	}
}

func TestASilentSocketIsPinged(t *testing.T) {
	socket := newRig(t, rpc.Options{Ping: 10 * time.Millisecond}).socket()
	socket.expect(ws.OpPing)
	socket.write(masked(ws.NewPongFrame(nil))).expect(ws.OpPing)
}

func TestClientsThatVanishLeaveNothingBehind(t *testing.T) {
	r := newRig(t, rpc.Options{})
	testkit.AwaitHead(t, r.Addr, r.chain.Grow(5, testkit.Pay(0, testkit.Addr(1), 1))[4])
	descriptors := func() int {
		open, err := os.ReadDir("/dev/fd")
		testkit.OK(t, err)
		return len(open)
	}
	r.awaitMetric("ethpush_ready", is(1)) // this and the next open the connections that stay
	accepted(t, r.post(request("eth_blockNumber", "[]")))
	before, goroutines := descriptors(), goleak.IgnoreCurrent()

	frame, backlog := masked(text(status)), request("eth_subscribe", `["accountUpdate",{"fromBlock":1}]`)
	var wires []*wire
	for range 10 {
		wires = append(wires,
			connect(t, r.Addr),
			connect(t, r.Addr).write("POST / HTTP/1.1\r\nHost: loc"),
			connect(t, r.Addr).write("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n"+status),
			connect(t, r.Addr).write(handshake("/")),
			r.socket().write(frame[:1]),
			r.socket().write(frame[:20]),
			r.socket().write(masked(fragments(status, 3)[:2]...)),
			r.socket().write(masked(text(batchOf(100, backlog)))+frame[:9]),
		)
	}
	r.awaitMetric(`ethpush_notifications_total`, func(n float64) bool { return n > 0 })
	for i, w := range wires {
		if i/8%2 == 0 { // half of each kind go with a reset
			testkit.OK(t, w.Conn.(*net.TCPConn).SetLinger(0))
		}
		testkit.OK(t, w.Close())
	}
	testkit.Await(t, func() error {
		if now := descriptors(); now > before {
			return fmt.Errorf("%d file descriptors are open; there were %d", now, before)
		}
		return goleak.Find(goroutines)
	})
	for _, state := range []string{"live", "waiting", "catching_up"} {
		r.awaitMetric(`ethpush_subscribers{state="`+state+`"}`, is(0))
	}
}
