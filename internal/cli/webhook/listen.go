package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common/lru"
	"golang.org/x/net/netutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
)

const (
	// maxConnections bounds the bodies that are in memory before they are verified.
	maxConnections = 8
	// requestTimeout is as long as a server waits for its answer.
	requestTimeout = 15 * time.Second
	rememberedIDs  = 100_000
)

// Receiver verifies messages and prints them.
type Receiver struct {
	Secret string
	// Out gets each item and marker as a line of JSON, and Notes a line about each request.
	Out, Notes io.Writer

	mu sync.Mutex
	// printed has the IDs of recent messages. A cluster may repeat one after later ones.
	printed lru.BasicLRU[string, struct{}]
}

// Serve takes messages until ctx ends, and then returns nil.
func (r *Receiver) Serve(ctx context.Context, listener net.Listener) error {
	r.printed = lru.NewBasicLRU[string, struct{}](rememberedIDs)
	server := &http.Server{Handler: http.HandlerFunc(r.receive), ReadTimeout: requestTimeout, WriteTimeout: requestTimeout}
	server.SetKeepAlivesEnabled(false) // or idle connections would keep others out
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(netutil.LimitListener(listener, maxConnections)); ctx.Err() == nil {
		return err
	}
	return nil
}

func (r *Receiver) receive(w http.ResponseWriter, req *http.Request) {
	m, err := client.ReceiveWebhook[json.RawMessage](req, r.Secret)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err != nil:
		r.note("Refused a request: %v", err)
		status := http.StatusBadRequest
		if errors.Is(err, client.ErrUnverified) {
			status = http.StatusUnauthorized
		}
		http.Error(w, err.Error(), status)
	case r.printed.Contains(m.ID):
		r.note("%s came again, and is skipped", m.ID)
	default:
		if err := r.print(m); err != nil {
			r.note("Could not print %s, so it will be sent again: %v", m.ID, err)
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		r.printed.Add(m.ID, struct{}{})
	}
}

func (r *Receiver) print(m *api.WebhookMessage[json.RawMessage]) error {
	if m.Error != nil {
		r.note("%s: the webhook %s has failed: %v; `ethpush webhook replay` moves it", m.ID, m.Webhook, m.Error)
		return nil
	}
	lines := m.Items
	for _, marker := range slices.Backward(m.Markers) {
		raw, _ := marker.Progress.MarshalJSON() // it has no value that could fail
		lines = slices.Insert(lines, marker.After, new(json.RawMessage(raw)))
	}
	r.note("%s: %d of %s, up to the cursor %s", m.ID, len(lines), m.Type, m.Cursor)
	var text, line bytes.Buffer
	for _, raw := range lines {
		line.Reset()
		_ = json.Compact(&line, *raw) // it has been parsed
		text.WriteString(printable(line.String()) + "\n")
	}
	_, err := text.WriteTo(r.Out)
	return err
}

func (r *Receiver) note(format string, args ...any) {
	fmt.Fprintln(r.Notes, printable(fmt.Sprintf(format, args...)))
}
