package manual

import (
	"net"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

type request struct {
	Method string
	Params []any
}

// open starts the stream of an eth_subscribe, or a loop of reads.
func (r request) open(t *testing.T, addr string) *testkit.Feed {
	t.Helper()
	transport := map[string]testkit.Transport{"eth_subscribe": testkit.WebSocket, "ethpush_read": testkit.Reading}[r.Method]
	if transport == "" {
		t.Fatalf("%s gives no stream", r.Method)
	}
	feed, err := transport.TryOpen(t, addr, testkit.Stream(r.Params[0].(string)), r.Params[1:]...)
	testkit.OK(t, err)
	return feed
}

// result sends a request that must succeed.
func result[T any](t *testing.T, addr string, r request) T {
	t.Helper()
	return testkit.Result[T](t, addr, r.Method, r.Params...)
}

// methods says what a request of each method must do.
var methods = map[string]func(*shell, request){
	"eth_subscribe": (*shell).streams,
	"ethpush_read":  (*shell).streams,
	"ethpush_createWebhook": func(s *shell, r request) {
		s.posts(result[webhooktest.Webhook](s.t, s.devAddr(), r))
	},
}

// jsonStep takes a JSON-RPC request, only the params of one for a stream, or a sample of what a server sends.
func jsonStep(t *testing.T, b block, text string) step {
	t.Helper()
	if strings.HasPrefix(text, "[") {
		text = `{"method": "ethpush_read", "params": ` + text + "}"
	}
	method := decode[request](text).Method
	if method == "" {
		return sampleStep(t, b, text)
	}
	if methods[method] == nil {
		t.Errorf("%s: no test sends %s: add it to methods", b, method)
	}
	text = strings.NewReplacer(`"from": "0x…"`, `"from": "`+payer.Hex()+`"`, "0x…", wallet.Hex()).Replace(text)
	return func(s *shell) {
		s.fillLists(text)
		methods[method](s, decode[request](s.localize(text)))
	}
}

// streams checks that a request gives the wallet's next payment.
func (s *shell) streams(r request) {
	feed := r.open(s.t, s.devAddr())
	defer feed.Close()
	for paid := s.pay(); !paid.isIn(feed.Take(s.t, 1)[0].Text()); {
	}
}

// posts checks that a webhook posts the wallet's next payment to the manual's port for a receiver, which it then leaves free.
func (s *shell) posts(w webhooktest.Webhook) {
	listener := testkit.Must(net.Listen("tcp", s.addr(receiverPort)))
	defer listener.Close()
	inbox := webhooktest.InboxOn(s.t, listener)
	for paid := s.pay(); ; {
		if try := inbox.Next().Answer(200, "Connection", "close"); try.Data.Webhook == w.ID && paid.isIn(string(try.Raw)) {
			return
		}
	}
}
