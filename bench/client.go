package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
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
	c := must(open(url, nil))
	c.subscribe(subscriptions...)
	return c
}

func open(url string, header http.Header) (*client, error) {
	conn, _, _, err := ws.Dialer{TLSConfig: trusting(), Header: ws.HandshakeHeaderHTTP(header)}.Dial(context.Background(), url)
	if err != nil {
		return nil, err
	}
	return &client{Conn: conn, in: bufio.NewReaderSize(conn, 2048)}, nil
}

// subscribe sends one batch, and returns the subscriptions' IDs.
func (c *client) subscribe(subscriptions ...[]any) []string {
	if len(subscriptions) == 0 {
		return nil
	}
	var requests [][]byte
	for _, params := range subscriptions {
		requests = append(requests, request("eth_subscribe", params...))
	}
	return results(c.call(batch(requests)), len(requests))
}

func (c *client) send(request []byte) { check(wsutil.WriteClientText(c, request)) }

// call passes over any notifications that come before the reply.
func (c *client) call(request []byte) []byte {
	for c.send(request); ; {
		if message := must(c.next()); !isNotification(message) {
			return message
		}
	}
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

// shrinkBuffer is for a socket that falls behind. A real client's unread bytes would not be in the server's kernel.
func (c *client) shrinkBuffer() { check(c.Conn.(*net.TCPConn).SetReadBuffer(200 << 10)) }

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

func isNotification(message []byte) bool {
	return bytes.HasPrefix(message, []byte(`{"jsonrpc":"2.0","method":`))
}
