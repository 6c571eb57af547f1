package upstream

import (
	"context"
	"io"
	"net"

	"github.com/go-faster/jx"
)

// ipc is a Unix socket on which JSON values follow one another. Not every node
// puts a newline between them, so a message ends where its value does.
type ipc struct {
	conn    net.Conn
	decoder *jx.Decoder // reads through Read
	// allowance is how many more bytes may be read for the present message.
	allowance int64
	readErr   error
}

func dialIPC(ctx context.Context, e *endpoint, arrived func(n int) error) (messageConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", e.ipcPath)
	if err != nil {
		return nil, err
	}
	return newIPC(meteredConn{conn, arrived}), nil
}

func newIPC(conn net.Conn) *ipc {
	c := &ipc{conn: conn}
	c.decoder = jx.Decode(c, 64<<10)
	return c
}

func (c *ipc) read(limit int64) ([]byte, error) {
	c.allowance = limit
	message, err := c.decoder.RawAppend(nil)
	switch {
	case c.readErr != nil:
		return nil, c.readErr
	case int64(len(message)) > limit || err != nil && c.allowance <= 0:
		return nil, tooLong(limit)
	case err != nil:
		return nil, failf(badReply, "the reply is not JSON-RPC: %v", err)
	}
	return message, nil
}

// Read notes the socket's own error, to tell it from the decoder's.
func (c *ipc) Read(p []byte) (n int, err error) {
	if c.allowance <= 0 {
		return 0, io.ErrUnexpectedEOF
	}
	n, c.readErr = c.conn.Read(p)
	c.allowance -= int64(n)
	return n, c.readErr
}

func (c *ipc) write(ctx context.Context, message []byte) error {
	defer context.AfterFunc(ctx, c.close)()
	_, err := (&net.Buffers{message, []byte("\n")}).WriteTo(c.conn)
	return err
}

// ping has nothing to find out: the kernel closes the socket when the node ends.
func (c *ipc) ping(context.Context) error { return nil }

func (c *ipc) close() { _ = c.conn.Close() }
