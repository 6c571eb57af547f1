package upstream

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ethpush/ethpush/api"
)

// kind sorts failures by what to do about them. It is also a metric's label.
type kind string

const (
	unreachable kind = "unreachable" // nothing was sent
	broken      kind = "connection"  // the node may have acted on the request
	timedOut    kind = "timeout"
	refused     kind = "refused" // an HTTP status that asking again won't change
	throttled   kind = "throttled"
	oversized   kind = "too_large"
	badReply    kind = "bad_reply"
	wrongChain  kind = "wrong_chain"
)

// failure is a round trip that brought no answer. It holds text and wraps no
// error, since those of net/http carry the whole URL.
type failure struct {
	kind       kind
	text       string
	node       string
	status     int           // the HTTP status, or its like, if that was the trouble
	retryAfter time.Duration // what the node asked for
	answer     *api.Error    // the node's own words for it, if any
}

func failf(k kind, format string, args ...any) *failure {
	return &failure{kind: k, text: fmt.Sprintf(format, args...)}
}

func (f *failure) Error() string { return "upstream " + f.node + ": " + f.text }

func (f *failure) lacksMethod() bool { return f.answer != nil && Unsupported(f.answer) }

// advice says what to do about a node that can't be used at start-up.
func advice(err error) string {
	var f *failure
	if errors.As(err, &f) {
		switch {
		case f.status == http.StatusUnauthorized || f.status == http.StatusForbidden:
			return "check the key in its URL, --upstream-header or --upstream-jwt-secret, and the hosts that the node allows"
		case f.kind == throttled:
			return "wait, or use a node with a higher limit"
		case f.kind == unreachable || f.kind == timedOut:
			return "check that the node is running and that --upstream names its RPC address"
		}
	}
	return "check that --upstream names an Ethereum node's JSON-RPC address, with the right one of http and ws"
}

// Unsupported reports whether err is a node saying that it lacks the method.
func Unsupported(err error) bool {
	var e *api.Error
	if !errors.As(err, &e) {
		return false
	}
	return e.Code == api.CodeMethodNotFound || mentions(e, "method") &&
		mentions(e, "not supported", "unsupported", "not found", "does not exist", "not available", "not allowed",
			"not implemented", "not whitelisted", "unknown method", "disabled")
}

// TooLarge reports whether err says that the reply would be, or was, too large.
func TooLarge(err error) bool {
	var (
		f *failure
		e *api.Error
	)
	return errors.As(err, &f) && f.kind == oversized || errors.As(err, &e) && saysTooLarge(e)
}

func saysTooLarge(e *api.Error) bool {
	return e.Code == -32008 || e.Code == -32003 && !mentions(e, "rate", "transaction") ||
		mentions(e, "response", "batch") && mentions(e, "too large", "too big", "size")
}

func saysThrottled(e *api.Error) bool {
	switch e.Code {
	case http.StatusTooManyRequests, -32005, -32007, -32029:
		return !saysTooLarge(e)
	}
	return mentions(e, "rate limit", "too many requests") && !mentions(e, "revert")
}

func mentions(e *api.Error, phrases ...string) bool {
	message := strings.ToLower(e.Message)
	for _, phrase := range phrases {
		if strings.Contains(message, phrase) {
			return true
		}
	}
	return false
}
