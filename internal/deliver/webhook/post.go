package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"syscall"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
)

const (
	// postTimeout is how long a receiver has for its status.
	postTimeout = 15 * time.Second
	// A reply's body is read only so that its connection can be used again, and so not for long.
	maxReplyBytes = 16 << 10
	drainTimeout  = 100 * time.Millisecond
)

// Options are the operator's choices.
type Options struct {
	Allow Allowed
	// Proxy, if set, makes every connection to a receiver, and must then refuse addresses itself.
	Proxy *url.URL
	// Resolver replaces the system's.
	Resolver *net.Resolver
}

// newTransport returns one that is used without a Client, and so follows no redirect.
func newTransport(opts Options, hostConnections int) *http.Transport {
	dialer := &net.Dialer{Timeout: postTimeout, Resolver: opts.Resolver}
	t := &http.Transport{
		DialContext: dialer.DialContext, TLSHandshakeTimeout: postTimeout, DisableCompression: true, MaxResponseHeaderBytes: maxReplyBytes,
		MaxIdleConns: totalSlots, MaxIdleConnsPerHost: hostConnections, IdleConnTimeout: time.Minute,
	}
	if opts.Proxy != nil {
		t.Proxy = http.ProxyURL(opts.Proxy)
	} else {
		dialer.Control, t.MaxConnsPerHost = opts.Allow.control, hostConnections
	}
	return t
}

// refusal is a reply that is no 2xx.
type refusal struct {
	status     int
	retryAfter time.Duration
}

func (r refusal) Error() string {
	text := fmt.Sprintf("the receiver answered HTTP %d", r.status)
	if r.status/100 == 3 {
		text += ", and redirects are not followed"
	}
	return text
}

// post makes one try. Its error has nothing of the URL or of the reply's text.
func (d *dispatcher) post(ctx context.Context, s *state, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("the URL can't be used")
	}
	// With an Idempotency-Key, even one that isn't sent, a connection that the receiver had just closed costs no try.
	req.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"ethpush/" + d.Version}, "Idempotency-Key": nil}
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if err := sign(req.Header, s.Secrets, s.Message.ID, body, time.Now()); err != nil {
		return err
	}
	resp, err := d.transport.RoundTrip(req)
	if err != nil {
		return describe(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols { // whose body is the bare connection, which no context ends
		defer time.AfterFunc(drainTimeout, cancel).Stop()
		_, _ = io.CopyN(io.Discard, resp.Body, maxReplyBytes)
	}
	if resp.StatusCode/100 != 2 {
		return refusal{resp.StatusCode, retryAfter(resp.Header.Get("Retry-After"))}
	}
	return nil
}

// describe puts a failure in words of our own, since the library's may quote what the receiver sent.
func describe(err error) error {
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, errRefused):
		return errRefused
	case errors.As(err, new(*net.DNSError)):
		return errors.New("the receiver's name could not be resolved")
	case timeout != nil && timeout.Timeout():
		return fmt.Errorf("the receiver did not answer within %v", postTimeout)
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("the connection was refused")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("the receiver's TLS certificate is expired, for another name, or from an unknown authority")
	case errors.As(err, new(tls.RecordHeaderError)):
		return errors.New("the receiver does not speak TLS; its URL may need http")
	}
	return errors.New("the connection broke, or the reply was not HTTP")
}

const longestRetryAfter = time.Hour

// retryAfter reads that header, which is seconds or a date. It is zero if there is neither.
func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}

// pause returns how long to wait after so many failures in a row: what the receiver asked for, or else from 1 s to 5 minutes, with the jitter.
func pause(failures uint64, asked time.Duration) (d time.Duration) {
	if asked > 0 {
		return min(max(asked, time.Second), longestRetryAfter)
	}
	backoff := retry.NewBackoff(1340*time.Millisecond, 4*time.Minute)
	for range min(failures, 16) { // by then it grows no more
		d = backoff.Next()
	}
	return d
}
