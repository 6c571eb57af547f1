package upstream

import (
	"net/http"
	"reflect"
	"testing"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestTheMessageDecidesBeforeTheCode(t *testing.T) {
	for want, cases := range map[refusal][]api.Error{
		usedUp: {
			{Code: -32008, Message: "3000/minute request limit reached"},
			{Code: -32005, Message: "daily request count exceeded, request rate limited"},
			{Code: -32600, Message: "Monthly capacity limit exceeded"},
			{Code: 402, Message: "Payment Required"},
		},
		tooFast: {
			{Code: -32007, Message: "15/second request limit reached - reduce calls per second or upgrade your account"},
			{Code: -32005, Message: "project ID request rate exceeded"},
			{Code: -32003, Message: "rate limit exceeded for this batch size"},
			{Code: -32011, Message: "method rate limit: 5/sec"},
			{Code: -32000, Message: "Your app has exceeded its compute units per second capacity."},
			{Code: 429, Message: "Too Many Requests"},
			{Code: -32029, Message: "no"},
		},
		tooMany: {
			{Code: -32005, Message: "Too many requests"},
			{Code: -32005, Message: "limit exceeded"},
			{Code: -32008, Message: "request limit reached"},
			{Code: -32009, Message: "Server is busy, try again later"},
			{Code: -32603, Message: "Maximum concurrent instance limit of 32 reached"},
		},
		tooLarge: {
			{Code: -32008, Message: "Response is too big"},
			{Code: -32007, Message: "Request is too big"},
			{Code: -32003, Message: "response too large"},
			{Code: -32600, Message: "batch too large"},
			{Code: -32011, Message: "The batch response was too large"},
			{Code: -32005, Message: "Number of requests exceeds max batch size"},
			{Code: -32005, Message: "Batch size limit exceeded"},
			{Code: -32005, Message: "MaxBatchResponseBodySize of 33554KB exceeded"},
			{Code: -32005, Message: "too many requests in one batch"},
			{Code: -32000, Message: "batch limit 100 exceeded (can increase by --rpc.batch.limit). Requested batch of size: 142"},
		},
		noMethod: {
			{Code: -32604, Message: "Method not enabled"},
			{Code: -32600, Message: "The method 'debug_traceCall' is found but the namespace 'Debug' is disabled for n/a."},
			{Code: -32600, Message: "debug_traceCall is not available on the Free tier - upgrade to Pay As You Go, or Enterprise for access."},
			{Code: -32601, Message: "the method debug_traceBatch does not exist/is not available"},
		},
		ordinary: {
			{Code: -32005, Message: "query returned more than 10000 results"},
			{Code: -32005, Message: "block range too large"},
			{Code: -32005, Message: "Requested range exceeds maximum RPC range limit"},
			{Code: -32005, Message: "Too many logs requested"},
			{Code: -32005, Message: "Transaction gas limit exceeds block gas limit"},
			{Code: -32005, Message: "Batched requests are not supported by this server"},
			{Code: -32007, Message: "Sender account not authorized to send transactions"},
			{Code: -32008, Message: "Initial sync is still in progress"},
			{Code: -32003, Message: "Insufficient funds for gas * price + value"},
			{Code: -32003, Message: "nonce too low"},
			{Code: -32600, Message: "method debug_traceCall is not supported in batch requests"},
			{Code: -32000, Message: "failed to generate the state"},
			{Code: 3, Message: "execution reverted: rate limit; method not allowed"},
		},
	} {
		for _, e := range cases {
			if got := refusalIn(&e); got != want {
				t.Errorf("%d %q is of sort %d, want %d", e.Code, e.Message, got, want)
			}
		}
	}
}

func TestARateLimitIsWaitedOutWhateverItsCode(t *testing.T) {
	const message = "3000/minute request limit reached"
	each := func(x *nodes.Exchange) {
		for _, c := range x.Calls {
			c.Fail(-32008, message)
		}
	}
	for name, fault := range map[string]nodes.Fault{
		"each call":   each,
		"no envelope": func(x *nodes.Exchange) { x.Body = []byte(`{"code":-32008,"message":"` + message + `"}`) },
	} {
		t.Run(name, func(t *testing.T) {
			throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
				p.SetFault(firstTimes(3, fault))
				echo(t, c, 64)
				if trips := p.TakeTraffic().RoundTrips; trips != 4 || !wasThrottled(c.Active()) || c.Active().Limits() != (Limits{}) {
					t.Errorf("%d round trips and %+v, want the same batch again after a back-off", trips, c.Active().Limits())
				}
			})
		})
	}
}

func TestACallsOwnExcessSlowsNothing(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		want := &api.Error{Code: -32005, Message: "query returned more than 10000 results"}
		p.SetFault(func(x *nodes.Exchange) { x.Calls[0].Fail(want.Code, want.Message) })
		_, own := c.Call(t.Context(), "eth_getLogs")
		_, forwarded := c.Forward(t.Context(), "eth_getLogs", nil)
		if !reflect.DeepEqual(own, want) || !reflect.DeepEqual(forwarded, want) || wasThrottled(c.Active()) {
			t.Errorf("got %v and %v, want the node's error and no back-off", own, forwarded)
		}
	})
}

func TestABatchLimitWithStatus503(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		reply := nodes.Reply{Code: -32005, Message: "Batch size limit exceeded", Status: http.StatusServiceUnavailable}
		p.Imitate(nodes.Profile{Batch: nodes.Limit{Max: 10, Reply: reply}})
		if echo(t, c, 40); c.Active().Limits() != (Limits{Batch: 10}) || wasThrottled(c.Active()) {
			t.Errorf("learnt %+v, want a batch limit of 10 and no back-off", c.Active().Limits())
		}
	})
}

// wasThrottled reports whether any calls to the node have had to back off.
func wasThrottled(n *Node) bool {
	n.throttle.mu.Lock()
	defer n.throttle.mu.Unlock()
	return !n.throttle.own.IsZero() || !n.throttle.forwarded.IsZero()
}
