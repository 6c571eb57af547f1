package nodes

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// Without makes the node lack the methods that start with any of the prefixes.
func Without(prefixes ...string) Fault {
	return func(x *Exchange) {
		for _, c := range x.Calls {
			if c.hasPrefix(prefixes...) {
				c.Fail(-32601, "the method "+c.Method+" does not exist/is not available")
			}
		}
	}
}

// Edit lets edit change each of the node's answers to a method.
func Edit(method string, edit func(*Call)) Fault {
	return func(x *Exchange) {
		if calls := x.Find(method); len(calls) > 0 {
			x.Forward()
			for _, c := range calls {
				edit(c)
			}
		}
	}
}

// Chaos spoils, delays or throttles that share of all round trips, in ways that
// real nodes and gateways have been seen to.
func Chaos(seed uint64, share float64) Fault {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func(x *Exchange) {
		mu.Lock()
		hit, way, pick := random.Float64() < share, random.IntN(len(chaosFaults)), random.IntN(1<<20)
		mu.Unlock()
		if hit {
			chaosFaults[way](x, pick)
		}
	}
}

// chaosFaults are what Chaos chooses among. pick is a random number for their own choices.
var chaosFaults = []func(x *Exchange, pick int){
	func(x *Exchange, pick int) { x.Delay(time.Duration(pick%80) * time.Millisecond) },
	func(x *Exchange, pick int) { x.Forward(); x.Delay(time.Duration(pick%80) * time.Millisecond) },
	func(x *Exchange, _ int) { x.Status = http.StatusTooManyRequests },
	func(x *Exchange, pick int) {
		x.Calls[pick%len(x.Calls)].Fail([]int{429, -32005, -32007, -32029}[pick>>8%4], "limit exceeded")
	},
	func(x *Exchange, _ int) { x.Status, x.Body = http.StatusBadGateway, []byte("<h1>Bad Gateway</h1>") },
	func(x *Exchange, _ int) { x.Forward(); x.HangUp = true },
	func(x *Exchange, pick int) {
		x.Forward()
		whole := x.Encode()
		x.Body = whole[:pick%len(whole)]
	},
	func(x *Exchange, pick int) { x.Calls[pick%len(x.Calls)].Answer("null") },
	func(x *Exchange, pick int) { x.Calls[pick%len(x.Calls)].Fail(-32000, "internal error") },
	spoilReceipts(func(list []map[string]any, _ int) []map[string]any { return list[:0] }),
	spoilReceipts(func(list []map[string]any, i int) []map[string]any { return slices.Delete(list, i, i+1) }),
	spoilReceipts(func(list []map[string]any, i int) []map[string]any {
		list[i]["blockHash"] = "0x" + strings.Repeat("ba", 32)
		return list
	}),
	spoilReceipts(func(list []map[string]any, i int) []map[string]any {
		list[i]["logs"] = []any{}
		return list
	}),
}

// spoilReceipts edits one of a block's receipts, or in a round trip with none hangs up.
func spoilReceipts(edit func(list []map[string]any, index int) []map[string]any) func(*Exchange, int) {
	return func(x *Exchange, pick int) {
		x.HangUp = len(x.Find("eth_getBlockReceipts")) == 0
		Edit("eth_getBlockReceipts", func(c *Call) {
			c.EditList(func(list []map[string]any) []map[string]any {
				if len(list) == 0 {
					return list
				}
				return edit(list, pick%len(list))
			})
		})(x)
	}
}
