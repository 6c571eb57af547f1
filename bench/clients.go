package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"golang.org/x/sync/errgroup"
)

// client is one socket. It does as little as it can, since it shares the cores with the server.
type client struct {
	net.Conn
	in      *bufio.Reader
	message []byte
}

// dial opens a socket and subscribes. It reads no further than the reply.
func dial(url string, subscriptions ...[]any) *client {
	conn, _, _, err := ws.Dial(context.Background(), url)
	check(err)
	l := &client{Conn: conn, in: bufio.NewReaderSize(conn, 2048)}
	for some := range slices.Chunk(subscriptions, 1000) {
		var requests [][]byte
		for _, params := range some {
			requests = append(requests, request("eth_subscribe", params...))
		}
		results(l.call(batch(requests)), len(some))
	}
	return l
}

func (l *client) call(request []byte) []byte {
	check(wsutil.WriteClientText(l, request))
	return must(l.next())
}

// next returns the next message, which is good until the one after.
func (l *client) next() ([]byte, error) {
	l.message = l.message[:0]
	for {
		h, err := ws.ReadHeader(l.in)
		if err != nil {
			return nil, err
		}
		start := len(l.message)
		l.message = slices.Grow(l.message, int(h.Length))[:start+int(h.Length)]
		if _, err := io.ReadFull(l.in, l.message[start:]); err != nil {
			return nil, err
		}
		switch {
		case h.OpCode == ws.OpClose:
			return nil, fmt.Errorf("closed: %q", l.message[start:])
		case h.OpCode == ws.OpPing:
			check(wsutil.WriteClientMessage(l, ws.OpPong, l.message[start:]))
			l.message = l.message[:start]
		case h.Fin:
			return l.message, nil
		}
	}
}

// enlargeBuffer is for a socket that gets many messages at a time.
func (l *client) enlargeBuffer() { l.in = bufio.NewReaderSize(l.in, 64<<10) }

// Each receipt has the first of these once, and each account update the second.
var receiptKey, updateKey = []byte(`"cumulativeGasUsed"`), []byte(`"cause"`)

// clients is many sockets. It checks that each gets exactly what it is due.
type clients struct {
	sockets []*client
	reading sync.WaitGroup

	mu       sync.Mutex
	block    []byte // the hash that every notification must have
	due      []int  // by socket, the items still to come
	waiting  int
	arrivals []time.Time
	done     chan struct{}
	fault    error
}

func connect(url string, sockets int, subscriptions func(socket int) [][]any) *clients {
	a := &clients{sockets: make([]*client, sockets), due: make([]int, sockets)}
	var dialing errgroup.Group
	dialing.SetLimit(4)
	for i := range sockets {
		dialing.Go(func() error {
			a.sockets[i] = dial(url, subscriptions(i)...)
			if sockets <= 500 {
				a.sockets[i].enlargeBuffer()
			}
			a.reading.Go(func() { a.read(i) })
			return nil
		})
	}
	check(dialing.Wait())
	return a
}

func (a *clients) read(socket int) {
	for {
		message, err := a.sockets[socket].next()
		if err != nil {
			a.fail(err)
			return
		}
		now, items := time.Now(), bytes.Count(message, receiptKey)
		if items == 0 {
			items = bytes.Count(message, updateKey)
		}
		a.mu.Lock()
		a.due[socket] -= items
		wanted := items > 0 && a.due[socket] >= 0 && bytes.Contains(message, a.block)
		if wanted && a.due[socket] == 0 {
			a.arrivals = append(a.arrivals, now)
			if a.waiting--; a.waiting == 0 {
				close(a.done)
			}
		}
		a.mu.Unlock()
		if !wanted {
			a.fail(fmt.Errorf("socket %d was not due %.300s", socket, message))
		}
	}
}

func (a *clients) fail(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.fault == nil {
		a.fault = err
	}
}

// expect announces a block, and returns how long each socket that is due something waited for all of it.
func (a *clients) expect(hash string, due func(socket int) int, announce func()) (waits []time.Duration) {
	done := make(chan struct{})
	a.mu.Lock()
	a.block, a.arrivals, a.done = []byte(hash), nil, done
	for i := range a.due {
		if a.due[i] = due(i); a.due[i] > 0 {
			a.waiting++
		}
	}
	a.mu.Unlock()
	began := time.Now()
	announce()
	select {
	case <-done:
	case <-time.After(time.Minute):
		a.fail(fmt.Errorf("block %s did not reach every socket", hash))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	check(a.fault)
	for _, arrival := range a.arrivals {
		waits = append(waits, arrival.Sub(began))
	}
	return waits
}

func (a *clients) close() {
	a.mu.Lock()
	check(a.fault)
	a.mu.Unlock()
	for _, l := range a.sockets {
		_ = l.Close()
	}
	a.reading.Wait()
}
