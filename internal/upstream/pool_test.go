package upstream

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// crowd is many calls at once, which the node holds until it is told to answer.
type crowd struct {
	held    atomic.Int32
	answer  chan struct{}
	callers sync.WaitGroup
}

func newCrowd(t *testing.T, p *nodes.Proxy) *crowd {
	c := &crowd{answer: make(chan struct{})}
	p.SetFault(func(x *nodes.Exchange) {
		if call := x.Calls[0]; call.Param(0) == "hold" {
			c.held.Add(1)
			select {
			case <-c.answer:
				call.Answer("true")
			case <-t.Context().Done():
			}
		}
	})
	return c
}

func (c *crowd) add(t *testing.T, callers int, call func() (json.RawMessage, error)) {
	for range callers {
		c.callers.Go(func() {
			if _, err := call(); err != nil {
				t.Error(err)
			}
		})
	}
}

func (c *crowd) finish() {
	close(c.answer)
	c.callers.Wait()
}

func TestAllConnectionsTogetherFitBesu(t *testing.T) {
	t.Parallel()
	p := nodes.NewProxy(t, testkit.NewChain(t, devnet.Config{}).HTTPURL())
	p.Imitate(nodes.Besu)
	c, crowd := dial(t, Config{}, p.WSURL()), newCrowd(t, p)
	for _, whole := range []bool{false, false, true} { // as many as with newHeads
		defer testkit.Must(c.Pending(t.Context(), whole, func(json.RawMessage) {}))()
	}
	crowd.add(t, 100, func() (json.RawMessage, error) {
		return c.Forward(t.Context(), "eth_getLogs", json.RawMessage(`["hold"]`))
	})
	for _, method := range []string{"debug_traceBlockByHash", "eth_getBalance", "eth_getBlockReceipts"} {
		crowd.add(t, 30, func() (json.RawMessage, error) { return c.Call(t.Context(), method, "hold") })
	}
	refused := 0
	testkit.Eventually(t, "every connection is in use", func() bool {
		refused += p.TakeHits().Connections
		return refused > 0 || crowd.held.Load() == maxForBlocks+maxForState+maxForwarded
	})
	if crowd.finish(); refused+p.TakeHits().Connections > 0 {
		t.Error("the node refused connections")
	}
}

func TestANodeThatTakesFewConnectionsGetsFewer(t *testing.T) {
	t.Parallel()
	const connections = 12
	for _, scheme := range []string{"http", "ws"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			url := startServer(t, nil).urls["http"]
			p := nodes.NewProxy(t, url)
			p.Imitate(nodes.Profile{Connections: connections})
			// A client's read whose connection breaks may be passed to the standby, which is no failover.
			standby := nodes.NewProxy(t, url)
			standby.SetFault(nodes.Edit("eth_getLogs", func(c *nodes.Call) { c.Answer("[]") }))
			c := dial(t, Config{HealthInterval: time.Hour}, strings.Replace(p.HTTPURL(), "http", scheme, 1), standby.HTTPURL())
			crowd := newCrowd(t, p)
			n := c.nodes[0]
			crowd.add(t, 60, func() (json.RawMessage, error) {
				return c.Forward(t.Context(), "eth_getLogs", json.RawMessage(`["hold"]`))
			})
			testkit.Eventually(t, "clients hold all that they can", func() bool { return crowd.held.Load() >= connections-2 && n.forwarded.limit() < 2*connections })

			var follower sync.WaitGroup
			for range 8 {
				follower.Go(func() { echo(t, c, 3) })
			}
			follower.Wait()
			crowd.add(t, 8, func() (json.RawMessage, error) { return c.Call(t.Context(), "debug_traceBlockByHash", "hold") })
			testkit.Eventually(t, "the traces have been tried", func() bool { return n.state.limit() < maxForState })
			if crowd.finish(); c.Active() != n || wasThrottled(n) {
				t.Errorf("the node was left, or taken to throttle")
			}
		})
	}
}

func TestAnOutageLeavesNoLimitBehind(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		c.Active().forwarded.lower()
		p.SetOutage(true)
		if _, err := c.Call(t.Context(), "eth_blockNumber"); err == nil || c.Active().Limits() != (Limits{}) {
			t.Errorf("got %v, with %+v", err, c.Active().Limits())
		}
	})
}

func TestSlotsFallAtOnceAndGrowBackSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := slots{most: 12}
		expect := func(want int) {
			t.Helper()
			if got := s.limit(); got != want {
				t.Errorf("the limit is %d, want %d", got, want)
			}
		}
		for range 3 {
			testkit.OK(t, s.take(t.Context()))
		}
		for _, want := range []int{6, 3, 2, 2} {
			s.lower()
			expect(want)
		}
		s.release()
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if s.take(brief) == nil {
			t.Error("a slot over the limit was given")
		}
		s.release()
		testkit.OK(t, s.take(t.Context())) // the one that gave up holds none
		time.Sleep(recoveryTime / 2)
		expect(8)
		time.Sleep(recoveryTime / 2)
		expect(12)
	})
}
