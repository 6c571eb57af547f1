package upstream

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

const traceEcho = "debug_traceEcho"

// echoTraces answers each trace that has no answer yet with its parameters, after wait.
func echoTraces(x *nodes.Exchange, wait func()) {
	for _, c := range x.Find(traceEcho) {
		if c.Error == nil {
			wait()
			c.Answer(string(c.Params))
		}
	}
}

// traceTwice sends a batch like a block's, and checks its answers.
func traceTwice(t *testing.T, c *Client) {
	t.Helper()
	batch := []Request{{Method: "eth_chainId"}, {Method: traceEcho, Params: []any{1}}, {Method: traceEcho, Params: []any{2}}, {Method: "eth_blockNumber"}}
	err := c.Batch(t.Context(), batch)
	if got := fmt.Sprintf("%s %s %s %s", batch[0].Result, batch[1].Result, batch[2].Result, batch[3].Result); err != nil || got != `"0x7" [1] [2] "0x1"` {
		t.Errorf("got %s and %v", got, err)
	}
}

func TestTooManyTracesSlowOnlyTraces(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		p.Imitate(nodes.Nethermind)
		held := make(chan struct{})
		p.SetFault(func(x *nodes.Exchange) {
			echoTraces(x, func() {
				select {
				case <-held:
				case <-t.Context().Done():
				}
			})
		})
		var workers sync.WaitGroup
		for range 8 {
			workers.Go(func() { traceTwice(t, c) })
		}
		n := c.Active()
		testkit.Eventually(t, "the limit is learnt", func() bool { return n.Limits().Traces == nodes.Nethermind.Traces.Max })
		echo(t, c, 3)
		testkit.Must(c.Forward(t.Context(), "eth_blockNumber", nil))
		close(held)
		workers.Wait()
		if wasThrottled(n) || n.Limits().Batch != 0 {
			t.Errorf("other calls were slowed: %+v", n.Limits())
		}
	})
}

func TestTracesInOneBatchCountToo(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		p.SetFault(func(x *nodes.Exchange) {
			if traces := x.Find(traceEcho); len(traces) > 1 {
				for _, call := range traces {
					call.Fail(-32005, "Too many requests")
				}
			}
			echoTraces(x, func() {})
		})
		if traceTwice(t, c); !c.Active().Limits().TracesSingly || wasThrottled(c.Active()) {
			t.Errorf("learnt %+v", c.Active().Limits())
		}
	})
}

func TestANodeThatIsBusyWithOthersTracesIsNotLeft(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	url := startServer(t, nil).urls["http"]
	p := nodes.NewProxy(t, url)
	c := dial(t, Config{HealthInterval: time.Hour}, p.HTTPURL(), url)
	p.SetFault(func(x *nodes.Exchange) {
		if len(x.Find(traceEcho)) > 0 {
			x.Status = http.StatusServiceUnavailable
		}
	})
	if _, err := c.Call(t.Context(), traceEcho); err == nil || c.Active() != c.nodes[0] || c.Active().Limits() != (Limits{Traces: 1}) {
		t.Errorf("got %v from %s, with %+v", err, c.Active(), c.Active().Limits())
	}
}

func TestTracesGoSinglyWhereBatchesMayHoldNone(t *testing.T) {
	each := func(code int, message string) nodes.Fault {
		return func(x *nodes.Exchange) {
			for _, c := range x.Find(traceEcho) {
				c.Fail(code, message)
			}
		}
	}
	for name, refuse := range map[string]nodes.Fault{
		"each trace":   each(-32600, "debug_traceEcho is not supported in batch requests"),
		"as if absent": each(-32601, "Method not found"),
		"in any words": each(-32000, "no"),
		"the batch":    func(x *nodes.Exchange) { x.Body = []byte(`{"id":null,"error":{"code":-32600,"message":"no"}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
				var arrived atomic.Int32
				p.SetFault(func(x *nodes.Exchange) {
					if x.Batch && len(x.Find(traceEcho)) > 0 {
						refuse(x)
						return
					}
					echoTraces(x, func() { // neither of a pair is answered until both are under way
						for pair := (arrived.Add(1) + 1) / 2; arrived.Load() < 2*pair && t.Context().Err() == nil; {
							x.Delay(time.Millisecond)
						}
					})
				})
				traceTwice(t, c)
				p.TakeTraffic()
				traceTwice(t, c)
				if trips, limits := p.TakeTraffic().RoundTrips, c.Active().Limits(); trips != 3 || limits != (Limits{TracesSingly: true}) {
					t.Errorf("%d round trips with %+v, want one for each trace and one for the rest", trips, limits)
				}
			})
		})
	}
}

func TestATraceThatFailsAloneTooTeachesNothing(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, _ *nodes.Proxy, c *Client) {
		batch := slices.Repeat([]Request{{Method: traceEcho}}, 2)
		if err := c.Batch(t.Context(), batch); err != nil || !Unsupported(batch[1].Err) || c.Active().Limits() != (Limits{}) {
			t.Errorf("got %v and %v, with %+v", err, batch[1].Err, c.Active().Limits())
		}
	})
}
