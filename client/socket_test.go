package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
)

// pipes is a listener in memory, so that synctest's clock can run past timeouts.
type pipes struct {
	net.Listener
	conns chan net.Conn
}

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error   { close(p.conns); return nil }
func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

// misbehaving returns a client of a server that accepts each subscription, sends a marker, and then runs fault.
func misbehaving(t *testing.T, fault func(*websocket.Conn)) *client.Client {
	return inMemory(t, func(conn *websocket.Conn) {
		_ = conn.Write(t.Context(), websocket.MessageText, []byte(`{"id":1,"result":"0x1"}`))
		_ = sendMarker(t, conn, 0)
		fault(conn)
	})
}

// inMemory returns a client of a server that reads each socket's first request, and then runs serve.
func inMemory(t *testing.T, serve func(*websocket.Conn)) *client.Client {
	listener := pipes{conns: make(chan net.Conn)}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.CloseNow() //nolint:errcheck // the client may have gone first
		_, _, _ = conn.Read(t.Context())
		serve(conn)
	})}
	go server.Serve(listener) //nolint:errcheck // it ends with ErrServerClosed
	t.Cleanup(func() { _ = server.Close() })
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		listener.conns <- far
		return near, nil
	}}
	return &client.Client{URLs: []string{"ws://localhost"}, HTTPClient: &http.Client{Transport: transport}}
}

func sendMarker(t *testing.T, conn *websocket.Conn, n int) error {
	return conn.Write(t.Context(), websocket.MessageText, fmt.Appendf(nil, `{"params":{"result":{"progress":{"blockNumber":"0x%x"},"cursor":"c%d"}}}`, n, n))
}

// firstRetry returns why the client first reconnected within an hour, if it did.
func firstRetry(t *testing.T, c *client.Client) (cause error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	_ = failure(c.Receipts(ctx, myFilter, client.Options{OnRetry: func(err error) { cause = err; cancel() }}))
	return cause
}

func TestADeadLinkIsToldFromAQuietChain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dead := misbehaving(t, func(*websocket.Conn) { <-t.Context().Done() })
		if cause := firstRetry(t, dead); cause == nil || !strings.Contains(cause.Error(), "stopped answering") {
			t.Errorf("a dead link gave %v", cause)
		}
		var asked atomic.Int64
		quiet := misbehaving(t, func(conn *websocket.Conn) {
			for {
				if _, _, err := conn.Read(t.Context()); err != nil {
					return
				}
				// A refusal shows as well as a result does that the server is there.
				answers := []string{`{"id":1,"result":{}}`, `{"id":1,"error":{"code":-32005,"message":"over the limit"}}`}
				_ = conn.Write(t.Context(), websocket.MessageText, []byte(answers[asked.Add(1)%2]))
			}
		})
		if cause := firstRetry(t, quiet); cause != nil || asked.Load() > 120 {
			t.Errorf("a quiet chain gave %v, and the server was asked %d times in an hour", cause, asked.Load())
		}
	})
}

func TestTheStatusIsNotTakenForASlowCallsReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := inMemory(t, func(conn *websocket.Conn) {
			var question struct{ ID json.RawMessage }
			_, raw, _ := conn.Read(t.Context())
			_ = json.Unmarshal(raw, &question)
			_ = conn.Write(t.Context(), websocket.MessageText, fmt.Appendf(nil, `{"id":%s,"result":{"head":"0x1"}}`, question.ID))
			_ = conn.Write(t.Context(), websocket.MessageText, []byte(`{"id":1,"error":{"code":-32603,"message":"the disk failed"}}`))
		})
		if edit, err := c.AddToList(t.Context(), "deposits", nil); err == nil || !strings.Contains(err.Error(), "the disk failed") {
			t.Errorf("a failed edit gave %v, %v", edit, err)
		}
	})
}

func TestASlowCallerQueuesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent atomic.Int64
		c := misbehaving(t, func(conn *websocket.Conn) {
			for n := 1; n < 10_000 && sendMarker(t, conn, n) == nil; n++ {
				sent.Add(1)
			}
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_ = failure(c.Receipts(ctx, myFilter, onStart(func() {
			time.Sleep(time.Hour)
			cancel()
		})))
		if sent.Load() > 1 {
			t.Errorf("the client read %d messages that its caller had not asked for", sent.Load())
		}
	})
}

func TestASubscriptionThatKeepsEndingIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := misbehaving(t, func(conn *websocket.Conn) { _ = conn.Close(api.CloseSubscriptionEnded, "4444 0x1: too old: by far") })
		err := failure(c.Receipts(t.Context(), myFilter, client.Options{}))
		if rpc, ok := errors.AsType[*api.Error](err); !ok || rpc.Code != api.CodePruned || rpc.Message != "too old: by far" {
			t.Errorf("got %v", err)
		}
	})
}
