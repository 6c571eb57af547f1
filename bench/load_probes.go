package main

import (
	"encoding/json"
	"fmt"
	"time"
)

// probe is something that the bystander waits for, some number of times.
type probe struct {
	name string
	run  func(t *trial, delays *[]time.Duration)
}

// The bystander is the last whom a block pays, and no nested input names it.
const bystanderIndex = receiptsPerBlock - 1

// record times wait, even if the end of the trial cuts it short.
func record(delays *[]time.Duration, wait func()) {
	began := time.Now()
	defer func() { *delays = append(*delays, time.Since(began)) }()
	wait()
}

// takeItem reads the next item, which must be of that block.
func (c *client) takeItem(hash string) {
	for {
		message := must(c.next())
		if _, result := split(message); !isMarker(result) {
			if blockHashOf(result) != hash {
				panic(fmt.Sprintf("the bystander was not due %.200s", message))
			}
			return
		}
	}
}

// live is a subscription that is due one item of each block.
type live struct {
	subscription []any
	depth        int
	// pause is the least time between blocks, if that is more than the cooldown.
	pause time.Duration
}

var (
	liveReceipts = live{subscription: paid(bystanderIndex)}
	liveUpdates  = live{subscription: balance(bystanderIndex)}
	liveLogs     = live{subscription: []any{"logs", map[string]any{"topics": []any{transferTopic, nil, word(addressOf(bystanderIndex))}}}}
)

func (l live) atDepth(depth int) live {
	return live{subscription: with(l.subscription, "finality", depth), depth: depth}
}

// probe times blocks, from their announcement to the item.
func (l live) probe(name string, kind blockKind, blocks int) probe {
	return probe{name, func(t *trial, delays *[]time.Duration) {
		t.settle()
		c := t.dial(bystander, l.subscription)
		defer c.Close()
		for range blocks {
			announce := t.build(kind)
			t.sleep(max(l.pause, cooldown))
			record(delays, func() {
				announce()
				c.takeItem(t.hashes[t.head()-l.depth])
			})
		}
	}}
}

// repeated times something that takes no new block.
func repeated(name string, do func(*trial)) probe {
	return probe{name, func(t *trial, delays *[]time.Duration) {
		for range 30 {
			t.sleep(100 * time.Millisecond)
			record(delays, func() { do(t) })
		}
	}}
}

// resume starts a subscription with an earlier block, and waits for its item there.
func resume(name string, subscription []any, block int) probe {
	return repeated(name, func(t *trial) {
		c := t.dial(bystander, with(subscription, "fromBlock", block))
		defer c.Close()
		c.takeItem(t.hashes[block])
	})
}

func (t *trial) bystanderCalls(method string, params ...any) any {
	reply := readAll(t.post(bystander, request(method, params...)))
	var decoded struct{ Result any }
	if check(json.Unmarshal(reply, &decoded)); decoded.Result == nil {
		panic(fmt.Sprintf("the bystander got %.200s", reply))
	}
	return decoded.Result
}

// newFilter uninstalls its filter, so that the load finds the pools as it would alone.
func newFilter(t *trial) {
	t.bystanderCalls("eth_uninstallFilter", t.bystanderCalls("eth_newTransactionReceiptFilter", paid(bystanderIndex)[1]))
}

var (
	gasPrice = repeated("`eth_gasPrice`", func(t *trial) { t.bystanderCalls("eth_gasPrice") })

	filterAfterRestart = probe{"a new filter, after a restart", func(t *trial, delays *[]time.Duration) {
		for range 3 {
			t.restart()
			record(delays, func() { newFilter(t) })
		}
	}}

	// subscribing asks often enough that some requests come while a block is being matched.
	subscribing = probe{"`eth_subscribe`", func(t *trial, delays *[]time.Duration) {
		c := t.dial(bystander)
		defer c.Close()
		for range 3 {
			t.mine(plainBlock)
			for range 25 {
				t.sleep(20 * time.Millisecond)
				record(delays, func() { c.subscribe(balance(bystanderIndex)) })
			}
		}
	}}
)
