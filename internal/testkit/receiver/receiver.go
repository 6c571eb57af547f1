// Package receiver is a webhook's receiver for tests. It does the least that the docs ask: it verifies each
// signature, and takes a message unless it remembers its webhook-id. All else that it keeps is only for finding fault with the sender.
package receiver

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ethpush/ethpush/internal/testkit"
)

// Receiver listens on loopback until the test ends. Its methods are safe for concurrent use.
type Receiver struct {
	URL, Secret string

	stream   testkit.Stream
	verifier *standardwebhooks.Webhook

	mu      sync.Mutex
	deliver func([]testkit.Item, error)
	seen    map[string]*message // by ID
	newest  *message
	fault   Fault
	counts  Counts
}

type message struct {
	digest [sha256.Size]byte
	taken  bool
}

// Counts says what a receiver has met.
type Counts struct {
	// Messages were taken, and Repeats came again after that.
	Messages, Repeats int
	// Late repeats were of a message other than the newest.
	Late int
	// Faults counts those that have struck.
	Faults int
}

// Start starts a receiver of a stream. It calls deliver, one call at a time, with the items of each message that it
// takes, or with an error: that of an error message, or what the sender did wrong.
func Start(t testing.TB, stream testkit.Stream, deliver func([]testkit.Item, error)) *Receiver {
	r := &Receiver{stream: stream, deliver: deliver, seen: map[string]*message{}}
	r.Secret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	r.verifier = testkit.Must(standardwebhooks.NewWebhook(r.Secret))
	server := httptest.NewServer(http.HandlerFunc(r.serve))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Counts returns them so far.
func (r *Receiver) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

// FailNext has a fault answer the first try of the next message.
func (r *Receiver) FailNext(fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
}

func (r *Receiver) serve(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil { // the sender was killed
		panic(http.ErrAbortHandler)
	}
	m, fault, err := r.admit(req.Header, body)
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case fault != nil:
		fault(w, req, func() { r.take(m, body) })
	default:
		r.take(m, body)
	}
}

// admit checks a try, and returns its message and the fault that is to answer it, if any.
func (r *Receiver) admit(header http.Header, body []byte) (m *message, fault Fault, err error) {
	id, digest, unsigned := header.Get("webhook-id"), sha256.Sum256(body), r.verifier.Verify(body, header)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch m = r.seen[id]; {
	case unsigned != nil:
		err = fmt.Errorf("message %s is not signed with the secret: %w", id, unsigned)
	case m != nil && m.digest != digest:
		err = fmt.Errorf("message %s came again with another body: %.500s", id, body)
	case m == nil && r.newest != nil && !r.newest.taken:
		err = fmt.Errorf("message %s came before the last one had a 2xx", id)
	case m == nil:
		m = &message{digest: digest}
		r.seen[id], r.newest = m, m
		if fault, r.fault = r.fault, nil; fault != nil {
			r.counts.Faults++
		}
	case m != r.newest:
		r.counts.Late++
	}
	if err != nil {
		r.deliver(nil, err)
	}
	return m, fault, err
}

func (r *Receiver) take(m *message, body []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.taken {
		r.counts.Repeats++
		return
	}
	m.taken = true
	r.counts.Messages++
	r.deliver(r.parse(body))
}

func (r *Receiver) parse(body []byte) (items []testkit.Item, _ error) {
	var m struct {
		Type testkit.Stream
		Data struct {
			Items []json.RawMessage
			Error *testkit.Error
		}
	}
	switch err := json.Unmarshal(body, &m); {
	case m.Type == "error" && m.Data.Error != nil:
		return nil, m.Data.Error
	case err != nil, m.Type != r.stream, len(m.Data.Items) == 0, len(m.Data.Items) > 1000:
		return nil, fmt.Errorf("%w: %.500s", testkit.ErrMalformed, body)
	}
	for _, raw := range m.Data.Items {
		it, err := testkit.ParseItem(raw)
		if err != nil {
			return nil, err
		}
		items = append(items, it)
	}
	return items, nil
}
