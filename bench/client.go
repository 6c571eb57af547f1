package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
)

// client is one socket. It does as little as it can, since it shares the cores with the server.
type client struct {
	net.Conn
	in      *bufio.Reader
	message []byte
}

// dial opens a socket and subscribes. It reads no further than the reply.
func dial(url string, subscriptions ...[]any) *client {
	conn, _, _, err := ws.Dialer{TLSConfig: trusting()}.Dial(context.Background(), url)
	check(err)
	c := &client{Conn: conn, in: bufio.NewReaderSize(conn, 2048)}
	for some := range slices.Chunk(subscriptions, 1000) {
		var requests [][]byte
		for _, params := range some {
			requests = append(requests, request("eth_subscribe", params...))
		}
		results(c.call(batch(requests)), len(some))
	}
	return c
}

func (c *client) call(request []byte) []byte {
	check(wsutil.WriteClientText(c, request))
	return must(c.next())
}

// next returns the next message, which is good until the one after.
func (c *client) next() ([]byte, error) {
	c.message = c.message[:0]
	for {
		h, err := ws.ReadHeader(c.in)
		if err != nil {
			return nil, err
		}
		start := len(c.message)
		c.message = slices.Grow(c.message, int(h.Length))[:start+int(h.Length)]
		if _, err := io.ReadFull(c.in, c.message[start:]); err != nil {
			return nil, err
		}
		switch {
		case h.OpCode == ws.OpClose:
			return nil, fmt.Errorf("closed: %q", c.message[start:])
		case h.OpCode == ws.OpPing:
			check(wsutil.WriteClientMessage(c, ws.OpPong, c.message[start:]))
			c.message = c.message[:start]
		case h.Fin:
			return c.message, nil
		}
	}
}

// enlargeBuffer is for a socket that gets many messages at a time.
func (c *client) enlargeBuffer() { c.in = bufio.NewReaderSize(c.in, 64<<10) }

// takeMarker reads a marker, which must be the next message and have that hash in it.
func (c *client) takeMarker(hash string) {
	message := must(c.next())
	if _, result := split(message); !isMarker(result) || !bytes.Contains(result, []byte(hash)) {
		panic(fmt.Sprintf("not the marker: %.300s", message))
	}
}

// split returns the start of a notification, which names its subscription, and the rest from its result on.
func split(message []byte) (subscription, result []byte) {
	subscription, result, _ = bytes.Cut(message, []byte(`,"result":`))
	return subscription, result
}

func isMarker(result []byte) bool { return bytes.HasPrefix(result, []byte(`{"progress":`)) }
