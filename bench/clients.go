package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// form is the options that every subscription of a row has.
type form map[string]any

var (
	// nodesForm is the only one that geth serves.
	nodesForm = form{}
	// clientsForm is what the Go and TypeScript clients send by default.
	clientsForm = withProgress(60)
)

func withProgress(seconds int) form {
	return form{"includeRemoved": true, "includeCursor": true, "progress": seconds}
}

// of returns a subscription's params, with the options that its filter doesn't set itself.
func (f form) of(params ...any) []any {
	if len(f) == 0 {
		return params
	}
	filter := maps.Clone[map[string]any](f)
	maps.Copy(filter, params[1].(map[string]any))
	return append([]any{params[0], filter}, params[2:]...)
}

// Each receipt has the first of these once, and each account update the second.
var receiptKey, updateKey = []byte(`"cumulativeGasUsed"`), []byte(`"cause"`)

// clients is many sockets. It checks that each gets exactly the items and the markers that it is due.
type clients struct {
	sockets  []*subscriber
	reading  sync.WaitGroup
	markers  bool
	interval time.Duration // between quiet markers

	mu       sync.Mutex
	blocks   int
	block    []byte // the hash that every notification must have, but for a quiet marker
	waiting  int
	arrivals []time.Time
	done     chan struct{}
	fault    error
	received
}

// received sums up what clients got.
type received struct {
	// checksum covers the first block's messages, whatever their order and their subscriptions' IDs.
	checksum uint64
	// quiet counts the markers that came because the interval had passed.
	quiet int
}

// subscriber is one of those sockets.
type subscriber struct {
	*client
	subscriptions int
	since         time.Time
	// What is still to come of the block: items, a marker for each subscription
	// that had one, and, where the interval is zero, a marker for all.
	items, markers int
	matched        map[string]bool
}

func (s *subscriber) isWaiting() bool { return s.items > 0 || s.markers > 0 || len(s.matched) > 0 }

func connect(url string, sockets int, f form, subscriptions func(socket int) [][]any) *clients {
	seconds, markers := f["progress"].(int)
	c := &clients{sockets: make([]*subscriber, sockets), markers: markers, interval: time.Duration(seconds) * time.Second}
	var dialing errgroup.Group
	dialing.SetLimit(32)
	for i := range sockets {
		dialing.Go(func() error {
			all := subscriptions(i)
			for j := range all {
				all[j] = f.of(all[j]...)
			}
			s := &subscriber{subscriptions: len(all), since: time.Now(), matched: map[string]bool{}}
			if s.client = dial(url, all...); sockets <= 500 {
				s.enlargeBuffer()
			}
			if markers {
				for range all {
					s.takeMarker("")
				}
			}
			c.sockets[i] = s
			c.reading.Go(func() { c.fail(fmt.Errorf("socket %d: %w", i, c.read(s))) })
			return nil
		})
	}
	check(dialing.Wait())
	return c
}

func (c *clients) read(s *subscriber) error {
	for {
		message, err := s.next()
		if err != nil {
			return err
		}
		if !c.take(s, message) {
			return fmt.Errorf("was not due %.300s", message)
		}
	}
}

// take reports whether the message was due.
func (c *clients) take(s *subscriber, message []byte) bool {
	now, items := time.Now(), bytes.Count(message, receiptKey)
	if items == 0 {
		items = bytes.Count(message, updateKey)
	}
	subscription, result := split(message)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case items > 0:
		if s.items -= items; c.markers && !s.matched[string(subscription)] {
			s.matched[string(subscription)] = true
		}
	case !c.markers || !isMarker(result):
		return false
	case s.matched[string(subscription)] || c.interval == 0:
		delete(s.matched, string(subscription))
		if c.interval == 0 {
			s.markers--
		}
	default:
		c.quiet++
		return now.Sub(s.since) >= c.interval
	}
	if s.items < 0 || s.markers < 0 || !bytes.Contains(result, c.block) {
		return false
	}
	if c.blocks == 1 {
		c.checksum += uint64(crc32.ChecksumIEEE(result)) + uint64(len(message))
	}
	if !s.isWaiting() {
		c.arrivals = append(c.arrivals, now)
		if c.waiting--; c.waiting == 0 {
			close(c.done)
		}
	}
	return true
}

func (c *clients) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fault == nil {
		c.fault = err
	}
}

// expect announces a block, and returns how long each socket that is due something waited for all of it.
func (c *clients) expect(hash string, due func(socket int) int, announce func()) (waits []time.Duration) {
	done := make(chan struct{})
	c.mu.Lock()
	c.block, c.arrivals, c.done = []byte(hash), nil, done
	c.blocks++
	for i, s := range c.sockets {
		if s.items = due(i); c.markers && c.interval == 0 {
			s.markers = s.subscriptions
		}
		if s.isWaiting() {
			c.waiting++
		}
	}
	c.mu.Unlock()
	began := time.Now()
	announce()
	select {
	case <-done:
	case <-time.After(time.Minute):
		c.fail(fmt.Errorf("block %s did not reach every socket", hash))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	check(c.fault)
	for _, arrival := range c.arrivals {
		waits = append(waits, arrival.Sub(began))
	}
	return waits
}

func (c *clients) close() received {
	c.mu.Lock()
	check(c.fault)
	c.mu.Unlock()
	for _, s := range c.sockets {
		_ = s.Close()
	}
	c.reading.Wait()
	return c.received
}
