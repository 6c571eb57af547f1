package upstream

import (
	"errors"
	"fmt"
	"net/http"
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
	noRoom      kind = "no_room" // the reply to a client's call was dropped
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

	newConnection bool // it was refused, or closed before its first reply
	// busy means that the node has as many traces or connections as it takes, which is no fault of its.
	busy bool
}

func failf(k kind, format string, args ...any) *failure {
	return &failure{kind: k, text: fmt.Sprintf(format, args...)}
}

func (f *failure) Error() string { return "upstream " + f.node + ": " + f.text }

func (f *failure) lacksMethod() bool { return refusalIn(f.answer) == noMethod }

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
