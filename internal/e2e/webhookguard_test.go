package e2e

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

// The rig allows the first of these. The test listens on both, so nothing is aimed at a socket that isn't its own.
var allowedAddr, refusedAddr = netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")

// nameServer resolves every name to the addresses that it was last given.
type nameServer struct {
	net.PacketConn
	addrs atomic.Pointer[[]netip.Addr]
}

func newNameServer(t *testing.T) *nameServer {
	s := &nameServer{PacketConn: testkit.Must(net.ListenPacket("udp", "127.0.0.1:0"))}
	s.resolveTo()
	var serving sync.WaitGroup
	serving.Go(s.serve)
	t.Cleanup(func() {
		s.Close()
		serving.Wait()
	})
	return s
}

func (s *nameServer) resolveTo(addrs ...netip.Addr) { s.addrs.Store(&addrs) }

func (s *nameServer) serve() {
	for packet := make([]byte, 1500); ; {
		n, from, err := s.ReadFrom(packet)
		var m dnsmessage.Message
		if err != nil || m.Unpack(packet[:n]) != nil {
			return
		}
		m.Response, m.Authoritative, m.Additionals = true, true, nil
		for _, addr := range *s.addrs.Load() {
			if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
				m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: addr.As4()}})
			}
		}
		_, _ = s.WriteTo(testkit.Must(m.Pack()), from)
	}
}

func (s *nameServer) resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", s.LocalAddr().String())
	}}
}

// countingListener counts connections, even those that bring no request.
type countingListener struct {
	net.Listener
	accepted atomic.Int64
}

func (l *countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Add(1)
	}
	return conn, err
}

func TestNoConnectionIsMadeToARefusedAddress(t *testing.T) {
	t.Parallel()
	names := newNameServer(t)
	r := newWebhookRig(t, app.Config{Webhooks: webhook.Options{Resolver: names.resolver()}})
	at := func(host string) string { return strings.Replace(r.inbox.URL, allowedAddr.String(), host, 1) }
	listener, err := net.Listen("tcp", strings.TrimPrefix(at(refusedAddr.String()), "http://"))
	if err != nil {
		t.Skipf("this system has no second loopback address: %v", err)
	}
	refused := &countingListener{Listener: listener}
	forbidden := webhooktest.InboxOn(t, refused)

	names.resolveTo(refusedAddr)
	w := r.hooks.Create(at("receiver.test"), allReceipts)
	failsWith := func(cause string) {
		t.Helper()
		now := r.hooks.Await(w, "failing with "+cause, func(w webhooktest.Webhook) bool { return strings.Contains(w.LastError, cause) })
		if refused.accepted.Load() > 0 || strings.Contains(now.LastError, refusedAddr.String()) {
			t.Fatalf("the refused address had %d connections, and the error is %q", refused.accepted.Load(), now.LastError)
		}
	}
	resolveTo := func(addrs ...netip.Addr) {
		names.resolveTo(addrs...)
		r.hooks.Update(w, fields{"paused": false})
	}
	for _, url := range []string{forbidden.URL, at("[::ffff:127.0.0.2]")} {
		for _, err := range []error{r.call("ethpush_createWebhook", webhooktest.Spec(url, allReceipts)), r.call("ethpush_updateWebhook", w.ID, fields{"url": url})} {
			testkit.Contains(t, refusal(t, err, api.CodeInvalidParams).Message, "--webhook-allow")
		}
	}
	block := r.Extend(busy...)
	failsWith("--webhook-allow")
	resolveTo()
	failsWith("could not be resolved")

	resolveTo(refusedAddr, allowedAddr)
	r.inbox.Next().Answer(http.StatusOK, "Connection", "close")
	r.hooks.AwaitBlock(w, block)
	resolveTo(refusedAddr) // after it has worked
	r.Extend(busy...)
	failsWith("--webhook-allow")

	resolveTo(allowedAddr)
	for _, to := range []string{forbidden.URL, r.inbox.URL} {
		r.inbox.Next().Answer(http.StatusTemporaryRedirect, "Location", to, "Retry-After", "3600")
		failsWith("redirects are not followed")
		resolveTo(allowedAddr)
	}

	// Only the guard was in the way.
	r.Config.Webhooks.Allow.Ranges = []netip.Prefix{netip.PrefixFrom(refusedAddr, 32)}
	names.resolveTo(refusedAddr)
	r.Restart()
	forbidden.Next()
}
