package clients

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
)

const allowLoopback = "--webhook-allow=127.0.0.1"

// receiver keeps a webhook's requests for the test.
type receiver struct {
	*httptest.Server
	status atomic.Int32 // of its answers, where zero is 200
	posts  chan post
}

type post struct {
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{posts: make(chan post, 100)}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		p := post{map[string]string{}, string(body)}
		for name := range req.Header {
			p.Headers[strings.ToLower(name)] = req.Header.Get(name)
		}
		r.posts <- p
		w.WriteHeader(cmp.Or(int(r.status.Load()), http.StatusOK))
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) next(t *testing.T) (p post) {
	t.Helper()
	select {
	case p = <-r.posts:
	case <-testkit.Context(t).Done():
		t.Fatal("the webhook sent nothing")
	}
	return p
}
