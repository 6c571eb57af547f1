package testkit

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

// Relay passes TCP connections on to a server of the test's, and can cut them.
type Relay struct {
	// URL is the target's, with the relay's port.
	URL string

	mu   sync.Mutex
	open context.Context // ends with a cut
	cut  context.CancelFunc
}

// NewRelay starts a relay to a URL of the form scheme://host:port. It ends with the test.
func NewRelay(t testing.TB, url string) *Relay {
	t.Helper()
	scheme, target, _ := strings.Cut(url, "://")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	OK(t, err)
	r := &Relay{URL: scheme + "://" + listener.Addr().String()}
	r.Restore()
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			workers.Go(func() { r.pass(client, target) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		r.Cut()
		workers.Wait()
	})
	return r
}

func (r *Relay) pass(client net.Conn, target string) {
	defer client.Close()
	r.mu.Lock()
	ctx, done := context.WithCancel(r.open)
	r.mu.Unlock()
	defer done()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	var copies sync.WaitGroup
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		copies.Go(func() {
			io.Copy(ends[0], ends[1]) //nolint:errcheck // however it ends, both sides are closed
			done()
		})
	}
	<-ctx.Done()
	client.Close()
	server.Close()
	copies.Wait()
}

// Cut drops every connection, and each new one until Restore.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
}

// Restore lets connections through again.
func (r *Relay) Restore() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open == nil || r.open.Err() != nil {
		r.open, r.cut = context.WithCancel(context.Background())
	}
}
