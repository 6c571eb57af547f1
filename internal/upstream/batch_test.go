package upstream

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/rpc"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// firstTimes applies a fault to the first few round trips.
func firstTimes(times int32, fault nodes.Fault) nodes.Fault {
	var count atomic.Int32
	return func(x *nodes.Exchange) {
		if count.Add(1) <= times {
			fault(x)
		}
	}
}

func TestBatchesShrinkToGethsLimits(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string][2]int{"length": {10, 0}, "bytes": {0, 5}} {
		t.Run(name, func(t *testing.T) {
			s := rpc.NewServer()
			s.SetBatchLimits(limits[0], limits[1])
			for _, url := range serveOn(t, s, nil).urls {
				echo(t, dial(t, Config{}, url), 100)
			}
		})
	}
}

func TestBatchesShrinkToOtherLimits(t *testing.T) {
	refusal := []byte(`{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"no"}}`)
	for name, c := range map[string]struct {
		limit int
		fault nodes.Fault
	}{
		"no batches":   {0, func(x *nodes.Exchange) { x.Body = refusal }},
		"one error":    {4, func(x *nodes.Exchange) { x.Body = refusal }},
		"cut short":    {4, func(x *nodes.Exchange) { x.Calls = x.Calls[:4] }},
		"out of order": {4, func(x *nodes.Exchange) { slices.Reverse(x.Calls) }},
		"too big":      {4, func(x *nodes.Exchange) { x.Calls[2].Fail(-32008, "Response is too big") }},
		"too costly":   {8, func(x *nodes.Exchange) { x.Status = http.StatusTooManyRequests }},
	} {
		t.Run(name, func(t *testing.T) {
			throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, client *Client) {
				p.SetFault(func(x *nodes.Exchange) {
					if x.Batch && len(x.Calls) > c.limit {
						c.fault(x)
					}
				})
				echo(t, client, 30)
			})
		})
	}
}

func TestABatchLimitIsRemembered(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		p.SetFault(func(x *nodes.Exchange) {
			if len(x.Calls) > 10 {
				x.Body = []byte(`{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"batch limit 10"}}`)
			}
		})
		echo(t, c, 40)
		p.TakeTraffic()
		echo(t, c, 40)
		if trips := p.TakeTraffic().RoundTrips; trips != 4 {
			t.Errorf("%d round trips, want 4", trips)
		}
	})
}

func TestABatchThatTimesOutIsSmallerNextTime(t *testing.T) {
	testkit.SkipIfShort(t)
	throughProxy(t, Config{Timeout: time.Second}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		p.SetFault(func(x *nodes.Exchange) {
			if len(x.Calls) > 8 {
				x.Delay(time.Hour)
			}
		})
		if err := c.Batch(t.Context(), slices.Repeat([]Request{{Method: "eth_chainId"}}, 16)); err == nil {
			t.Fatal("the batch was answered")
		}
		echo(t, c, 16)
	})
}

func TestSpoiledRepliesAreAskedForAgain(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		for _, body := range []string{
			"", "<html>", "[]", "{}", "null", `{"id":1,"result":1}`, `[{"id":0,"result":1}]`, `{"result":1`, `{"id":1,"result":1} x`,
		} {
			for _, calls := range []int{1, 3} {
				p.SetFault(firstTimes(1, func(x *nodes.Exchange) { x.Body = []byte(body) }))
				echo(t, c, calls)
			}
		}
		p.SetFault(firstTimes(2, func(x *nodes.Exchange) { x.HangUp = true }))
		echo(t, c, 3)
		p.SetFault(func(x *nodes.Exchange) { x.Status = http.StatusBadGateway })
		if _, err := c.Call(t.Context(), "eth_blockNumber"); err == nil || errors.As(err, new(*api.Error)) {
			t.Errorf("got %v, want trouble that isn't the node's own error", err)
		}
	})
}

func TestThrottling(t *testing.T) {
	testkit.SkipIfShort(t)
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		p.SetFault(firstTimes(2, func(x *nodes.Exchange) { x.Status = http.StatusTooManyRequests }))
		echo(t, c, 5)
		for _, code := range []int{429, -32005, -32007, -32029} {
			p.SetFault(firstTimes(1, func(x *nodes.Exchange) { x.Calls[0].Fail(code, "no") }))
			echo(t, c, 1)

			p.SetFault(firstTimes(1, func(x *nodes.Exchange) { x.Calls[1].Fail(code, "no"); x.Calls[3].Fail(code, "no") }))
			p.TakeTraffic()
			began := time.Now()
			echo(t, c, 5)
			if asked := p.TakeTraffic().Calls["eth_getEcho"]; asked != 7 || time.Since(began) < firstBackOff {
				t.Errorf("code %d: %d calls in %v, want the two again after a pause", code, asked, time.Since(began))
			}
		}
		p.SetFault(func(x *nodes.Exchange) { x.Calls[0].Fail(-32005, "daily limit reached") })
		_, err := c.Call(t.Context(), "eth_blockNumber")
		if errors.As(err, new(*api.Error)) || !strings.Contains(fmt.Sprint(err), "throttled: daily limit reached") {
			t.Errorf("got %v", err)
		}
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for name, fault := range map[string]nodes.Fault{
		"seconds":  func(x *nodes.Exchange) { x.Status, x.RetryAfter = http.StatusTooManyRequests, "1" },
		"with 503": func(x *nodes.Exchange) { x.Status, x.RetryAfter = http.StatusServiceUnavailable, "1" },
		"with 200": func(x *nodes.Exchange) { x.Calls[1].Fail(-32005, "no"); x.RetryAfter = "1" },
		"a date": func(x *nodes.Exchange) {
			x.Status, x.RetryAfter = http.StatusTooManyRequests, time.Now().Add(2*time.Second).UTC().Format(http.TimeFormat)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := nodes.NewProxy(t, startServer(t, nil).urls["http"])
			c := dial(t, Config{}, p.HTTPURL())
			p.SetFault(firstTimes(1, fault))
			began := time.Now()
			if echo(t, c, 2); time.Since(began) < time.Second {
				t.Errorf("asked again after %v", time.Since(began))
			}
		})
	}
}

func TestAGatewayThatRefusesAMethodWithAStatus(t *testing.T) {
	t.Parallel()
	p := nodes.NewProxy(t, startServer(t, nil).urls["http"])
	c := dial(t, Config{}, p.HTTPURL())
	p.SetFault(func(x *nodes.Exchange) {
		if len(x.Find("debug_secret")) > 0 {
			x.Status, x.Body = http.StatusForbidden, []byte(`{"id":null,"error":{"code":-32000,"message":"method not allowed"}}`)
		}
	})
	batch := []Request{{Method: "eth_blockNumber"}, {Method: "eth_blockNumber"}, {Method: "debug_secret"}, {Method: "eth_chainId"}}
	if err := c.Batch(t.Context(), batch); err != nil || !Unsupported(batch[2].Err) || string(batch[3].Result) != `"0x7"` {
		t.Errorf("got %v and %+v", err, batch)
	}
	if limit := c.Active().BatchLimit(); limit != maxBatch {
		t.Errorf("the refusal was taken for a limit of %d", limit)
	}
}
