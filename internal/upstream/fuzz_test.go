package upstream

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
)

// choppedConn delivers its bytes a few at a time.
type choppedConn struct {
	net.Conn
	text []byte
	size int
}

func (c *choppedConn) Read(p []byte) (int, error) {
	if len(c.text) == 0 {
		return 0, io.EOF
	}
	n := copy(p, c.text[:min(c.size, len(c.text))])
	c.text = c.text[n:]
	return n, nil
}

// FuzzIPC checks that a message ends at its own last byte, however it is cut up.
func FuzzIPC(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"result":{"a":["}\\\"",null]}}`,
		` [ {"result" : null , "id":"2"}, {"id":null,"error":{"code":-32000,"message":"no","data":[1]}} ] `,
		`{"method":"eth_subscription","params":{"subscription":"0x1","result":"0x2"}}`,
		`{"error":"no"}`, `{"id":1,"result":-1.5e3,"error":null}`, `{"id":1,"result":"\u00e9"}`, `[]`,
	} {
		for _, size := range []uint8{0, 6, 255} {
			f.Add([]byte(seed), size)
		}
	}
	f.Fuzz(func(t *testing.T, message []byte, size uint8) {
		if _, err := parseReplies(message); err != nil {
			return
		}
		socket := newIPC(&choppedConn{text: bytes.Repeat(message, 2), size: 1 + int(size)})
		for range 2 {
			got, err := socket.read(maxOwnBytes)
			if err != nil || !bytes.Equal(bytes.TrimSpace(got), bytes.TrimSpace(message)) {
				t.Fatalf("read %q, %v", got, err)
			}
		}
		if _, err := socket.read(maxOwnBytes); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last message: %v", err)
		}
	})
}
