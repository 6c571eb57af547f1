// Package webhooktest takes a webhook through a test one try at a time: the test sees each POST, and chooses its answer.
package webhooktest

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ethpush/ethpush/internal/testkit"
)

// Inbox is a receiver on loopback that holds each POST until the test answers it.
type Inbox struct {
	URL string

	t     testing.TB
	tries chan *Try
}

// NewInbox starts one that ends with the test.
func NewInbox(t testing.TB) *Inbox {
	return InboxOn(t, testkit.Must(net.Listen("tcp", "127.0.0.1:0")))
}

// InboxOn is NewInbox for a listener of the test's.
func InboxOn(t testing.TB, listener net.Listener) *Inbox {
	in := &Inbox{t: t, tries: make(chan *Try, 1024)}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(in.serve)}}
	server.Start()
	t.Cleanup(server.Close)
	in.URL = server.URL
	return in
}

func (in *Inbox) serve(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	try := &Try{Request: req, Raw: body, t: in.t, answer: make(chan func(http.ResponseWriter), 1)}
	in.tries <- try
	select {
	case answer := <-try.answer:
		answer(w)
	case <-req.Context().Done():
	case <-in.t.Context().Done():
		panic(http.ErrAbortHandler)
	}
}

// Next waits for a POST, and leaves it unanswered.
func (in *Inbox) Next() *Try {
	in.t.Helper()
	select {
	case try := <-in.tries:
		testkit.OK(in.t, json.Unmarshal(try.Raw, &try.Message))
		return try
	case <-time.After(testkit.Timeout):
		in.t.Fatalf("no POST came to %s in %s", in.URL, testkit.Timeout)
		return nil
	}
}

// Waiting returns how many POSTs Next has yet to return.
func (in *Inbox) Waiting() int { return len(in.tries) }

// Expect acknowledges messages until it has as many items as want, which they must be. It returns them with their cursors.
func (in *Inbox) Expect(want ...testkit.Item) (got []testkit.Item) {
	in.t.Helper()
	for len(got) < len(want) {
		got = append(got, in.Next().Accept().Items()...)
	}
	testkit.Same(in.t, got, want)
	return got
}

// Try is one POST.
type Try struct {
	*http.Request
	Raw []byte
	Message

	t      testing.TB
	answer chan func(http.ResponseWriter)
}

// Message is a POST's body.
type Message struct {
	Type      string
	Timestamp time.Time
	Data      struct {
		Webhook, Cursor string
		Items           []json.RawMessage
		Error           *testkit.Error
	}
}

// ID returns its webhook-id.
func (try *Try) ID() string { return try.Header.Get("webhook-id") }

// Items returns its items, of which it must have some.
func (try *Try) Items() (items []testkit.Item) {
	try.t.Helper()
	if len(try.Data.Items) == 0 {
		try.t.Fatalf("a message has no items: %s", try.Raw)
	}
	for _, raw := range try.Data.Items {
		items = append(items, testkit.Must(testkit.ParseItem(raw)))
	}
	return items
}

// SignedWith reports whether the Standard Webhooks library verifies it with a secret.
func (try *Try) SignedWith(secret string) bool {
	return testkit.Must(standardwebhooks.NewWebhook(secret)).Verify(try.Raw, try.Header) == nil
}

// Repeats fails the test unless the try has an earlier one's ID and body.
func (try *Try) Repeats(earlier *Try) *Try {
	try.t.Helper()
	if try.ID() != earlier.ID() || !bytes.Equal(try.Raw, earlier.Raw) {
		try.t.Fatalf("got %s: %.500s\nwant %s again: %.500s", try.ID(), try.Raw, earlier.ID(), earlier.Raw)
	}
	return try
}

// Accept answers 200.
func (try *Try) Accept() *Try { return try.Answer(http.StatusOK) }

// Answer answers with a status. header is names and values in turn.
func (try *Try) Answer(status int, header ...string) *Try {
	return try.AnswerWith(func(w http.ResponseWriter) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
	})
}

// Defer answers 503, and asks for no other try within an hour.
func (try *Try) Defer() *Try { return try.Answer(http.StatusServiceUnavailable, "Retry-After", "3600") }

// AnswerWith has a function answer, and doesn't wait for it.
func (try *Try) AnswerWith(answer func(http.ResponseWriter)) *Try {
	try.answer <- answer
	return try
}

// AnswerRaw sends bytes in place of an answer, and keeps the connection until the sender closes it.
func (try *Try) AnswerRaw(text string) *Try {
	return try.AnswerWith(func(w http.ResponseWriter) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(2 * testkit.Timeout))
		_, _ = io.WriteString(conn, text)
		_, _ = io.Copy(io.Discard, conn)
	})
}

// AwaitHangUp waits until the sender has given the try up.
func (try *Try) AwaitHangUp() {
	try.t.Helper()
	testkit.Eventually(try.t, "the sender hangs up", func() bool { return try.Context().Err() != nil })
}
