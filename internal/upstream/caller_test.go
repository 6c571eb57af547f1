package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// shutRoom has room for 100 KB until it is opened.
type shutRoom struct {
	t       *testing.T
	open    chan struct{}
	waiting *atomic.Int32
	// pauses, unless nil, counts the waits in the middle of a reply, which have a deadline.
	pauses *atomic.Int32
	opened bool
	size   int
}

func (r *shutRoom) Take(size int) bool {
	if size > 100_000 && !r.opened {
		return false
	}
	r.size = size
	return true
}

func (r *shutRoom) Wait(ctx context.Context) error {
	r.waiting.Add(1)
	defer r.waiting.Add(-1)
	if _, paused := ctx.Deadline(); paused && r.pauses != nil {
		defer r.pauses.Add(-1)
		if r.pauses.Add(1) > maxPaused {
			r.t.Error("too many replies that wait hold a connection")
		}
	}
	select {
	case <-r.open:
		r.opened = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func as(t *testing.T, client any) context.Context {
	return WithCaller(t.Context(), Caller{Client: client})
}

func TestRepliesThatWaitForRoomHoldUpNoOtherCall(t *testing.T) {
	t.Parallel()
	const calls, size = 64, 300_000
	for name, url := range startServer(t, nil).urls {
		t.Run(name, func(t *testing.T) {
			c, open := dial(t, Config{}, url), make(chan struct{})
			var (
				waiting, pauses atomic.Int32
				callers         sync.WaitGroup
			)
			for i := range calls {
				callers.Go(func() {
					room := &shutRoom{t: t, open: open, waiting: &waiting, pauses: &pauses}
					got, err := c.Forward(WithCaller(t.Context(), Caller{i, room}), "eth_getLong", fmt.Appendf(nil, "[%d]", size))
					if len(got) != size+2 || room.size < size || room.size > size+100 {
						t.Errorf("got %d bytes, with room for %d: %v", len(got), room.size, err)
					}
				})
			}
			testkit.Eventually(t, "all wait for room", func() bool { return waiting.Load() == calls })
			testkit.Must(c.Forward(as(t, "bystander"), "eth_getLong", json.RawMessage("[10]")))
			echo(t, c, 3)
			close(open)
			if callers.Wait(); c.Active().Limits() != (Limits{}) {
				t.Errorf("learnt %+v", c.Active().Limits())
			}
		})
	}
}

func TestACallThatMayWriteIsNotRepeatedForLackOfRoom(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		const method, calls = "eth_getFilterChanges", 2 * maxPaused
		p.SetFault(func(x *nodes.Exchange) { x.Calls[0].Answer(`["` + strings.Repeat("x", 200_000) + `"]`) })
		var (
			waiting atomic.Int32
			callers sync.WaitGroup
		)
		open := make(chan struct{})
		for range calls {
			callers.Go(func() {
				ctx := WithCaller(t.Context(), Caller{"alice", &shutRoom{open: open, waiting: &waiting}})
				if _, err := c.Forward(ctx, method, json.RawMessage(`["0x1"]`)); err != nil {
					t.Error(err)
				}
			})
		}
		testkit.Eventually(t, "all wait for room", func() bool { return waiting.Load() == calls })
		close(open)
		callers.Wait()
		testkit.Equal(t, "calls", []int{p.TakeTraffic().Calls[method]}, calls)
	})
}

func TestAFreedSlotGoesToTheClientThatHoldsFewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, served := slots{most: 3}, make(chan string, 10)
		for _, client := range strings.Fields("alice alice alice alice alice bob bob carol") {
			go func() {
				if s.takeFor(t.Context(), demand{client, "eth_call"}) == nil {
					served <- client
				}
			}()
			synctest.Wait()
		}
		var order []string
		for _, done := range strings.Fields("alice alice bob carol") {
			s.releaseFor(demand{done, "eth_call"})
			synctest.Wait()
		}
		for len(served) > 0 {
			order = append(order, <-served)
		}
		testkit.Equal(t, "served", order, strings.Fields("alice alice alice bob carol bob alice")...)
	})
}

func TestEchoedWordsSlowOnlyTheClientThatSentThem(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		p.SetFault(nodes.Edit("eth_getEcho", func(c *nodes.Call) { c.Fail(-32602, "invalid argument 0: "+c.Param(0)) }))
		_, err := c.Forward(as(t, "alice"), "eth_getEcho", json.RawMessage(`["rate limit"]`))
		testkit.Contains(t, err.Error(), "rate limit")
		if paced := c.Active().paces.byDemand; wasThrottled(c.Active()) || len(paced) != 1 || paced[demand{"alice", "eth_getEcho"}] == nil {
			t.Errorf("all were held back, or these paced: %v", paced)
		}
	})
}

func TestAClientThatUsesUpTheNodesRateComesToLeaveSome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ps, allowance := paces{byDemand: map[demand]*pace{}}, rate.NewLimiter(25, 25)
		call := func(client string) (answered bool) {
			d := demand{client, "eth_call"}
			if ps.wait(t.Context(), d, time.Minute) != nil {
				return false
			}
			if answered = allowance.Allow(); !answered {
				ps.lower(d)
			}
			return answered
		}
		var flood sync.WaitGroup
		var flooded, others int
		end := time.Now().Add(2 * time.Minute)
		flood.Go(func() {
			for ; time.Now().Before(end); time.Sleep(time.Millisecond) {
				if call("alice") {
					flooded++
				}
			}
		})
		for ; time.Now().Before(end); time.Sleep(time.Second) {
			if call("bob") {
				others++
			}
		}
		if flood.Wait(); others < 110 || flooded < 120*25*2/3 {
			t.Errorf("of 120 calls beside a flood %d were answered, and of the flood %d", others, flooded)
		}
		if time.Sleep(2 * time.Minute); !ps.byDemand[demand{"alice", "eth_call"}].lapsed() {
			t.Error("the pace never lapses")
		}
	})
}

func TestANodeThatHangsUpOnALargeRequestKeepsItsConnections(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		crowd := newCrowd(t, p)
		crowd.add(t, 1, func() (json.RawMessage, error) {
			return c.Forward(as(t, "bob"), "eth_getLogs", json.RawMessage(`["hold"]`))
		})
		defer crowd.finish()
		testkit.Eventually(t, "the node is in use", func() bool { return crowd.held.Load() == 1 })
		p.SetFault(func(x *nodes.Exchange) { x.HangUp = true })
		_, err := c.Forward(as(t, "alice"), "eth_call", json.RawMessage(`["`+strings.Repeat("0", 100_000)+`"]`))
		if err == nil || c.Active().Limits() != (Limits{}) {
			t.Errorf("got %v, and learnt %+v", err, c.Active().Limits())
		}
	})
}
