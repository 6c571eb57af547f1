package upstream

import (
	"encoding/json"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestAskRepeatsOnlyWhatMayGetBetter(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		errNull := errors.New("null")
		notNull := func(result json.RawMessage) error {
			if string(result) == "null" {
				return errNull
			}
			return nil
		}
		nullOnce := firstTimes(1, nodes.Edit("eth_blockNumber", func(c *nodes.Call) { c.Answer("null") }))
		p.SetFault(func(x *nodes.Exchange) {
			for _, call := range x.Find("eth_refused") {
				call.Fail(-32000, "header not found")
			}
			for _, call := range x.Find("eth_null") {
				call.Answer("null")
			}
			nullOnce(x)
		})
		var batch []Request
		for _, method := range []string{"eth_chainId", "eth_blockNumber", "eth_refused", "eth_null", "eth_absent"} {
			batch = append(batch, Request{Method: method, Check: notNull})
		}
		if err := c.Ask(t.Context(), Retries{Tries: 3, FirstPause: time.Millisecond}, batch); err != nil {
			t.Fatal(err)
		}
		want := map[string]int{"eth_chainId": 1, "eth_blockNumber": 2, "eth_refused": 3, "eth_null": 3, "eth_absent": 1}
		if got := p.TakeTraffic(); !maps.Equal(got.Calls, want) || got.RoundTrips != 3 {
			t.Errorf("sent %+v, want %v in 3 round trips", got, want)
		}
		if string(batch[1].Result) != `"0x1"` || batch[1].Err != nil || code(batch[2].Err) != -32000 || !errors.Is(batch[3].Err, errNull) {
			t.Errorf("got %+v", batch)
		}
	})
}
