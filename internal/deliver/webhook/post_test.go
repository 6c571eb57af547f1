package webhook

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

// It must be the first in its process to ask for a proxy, since net/http reads the environment once.
func TestOnlyTheFlagsProxyIsUsed(t *testing.T) {
	proxy := webhooktest.NewInbox(t)
	t.Setenv("HTTP_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "other.test")
	noNames := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }}
	post := func(opts Options) chan error {
		opts.Resolver = noNames
		d, done := &dispatcher{Webhooks: new(Webhooks), transport: newTransport(opts, 1)}, make(chan error, 1)
		go func() { done <- d.post(t.Context(), &state{URL: "http://receiver.test/hook"}, []byte("{}")) }()
		return done
	}
	testkit.Contains(t, (<-post(Options{Allow: Allowed{Ranges: Loopback}})).Error(), "could not be resolved")

	done := post(Options{Allow: Allowed{Public: true}, Proxy: testkit.Must(url.Parse(proxy.URL))})
	testkit.Equal(t, "what the proxy is asked for", []string{proxy.Next().Accept().RequestURI}, "http://receiver.test/hook")
	testkit.OK(t, <-done)
}

func TestTriesAreFromASecondToFiveMinutesApart(t *testing.T) {
	for failures, bounds := range map[uint64][2]time.Duration{1: {time.Second, 2 * time.Second}, 5: {15 * time.Second, 30 * time.Second}, 1 << 40: {3 * time.Minute, 5 * time.Minute}} {
		seen := map[time.Duration]bool{}
		for _, header := range []string{"", "0", "-5", "soon", time.Unix(0, 0).UTC().Format(http.TimeFormat)} {
			for range 100 {
				d := pause(failures, retryAfter(header))
				if seen[d] = true; d < bounds[0] || d > bounds[1] {
					t.Fatalf("after %d failures and Retry-After %q it waits %s; want %v", failures, header, d, bounds)
				}
			}
		}
		if len(seen) == 1 {
			t.Errorf("after %d failures there is no jitter", failures)
		}
	}
}
