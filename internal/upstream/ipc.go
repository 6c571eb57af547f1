package upstream

import (
	"bufio"
	"context"
	"io"
	"net"
)

// ipc is a Unix socket on which JSON values follow one another. Not every node
// puts a newline between them, so a message ends where its brackets balance.
type ipc struct {
	conn   net.Conn
	reader *bufio.Reader
}

func dialIPC(ctx context.Context, e *endpoint) (wire, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", e.ipcPath)
	if err != nil {
		return nil, err
	}
	return ipc{conn, bufio.NewReaderSize(conn, 64<<10)}, nil
}

func (c ipc) read(limit int64) ([]byte, error) {
	return readMessage(&valueReader{source: c.reader}, limit)
}

func (c ipc) write(ctx context.Context, message []byte) error {
	defer context.AfterFunc(ctx, c.close)()
	_, err := (&net.Buffers{message, []byte("\n")}).WriteTo(c.conn)
	return err
}

// ping has nothing to find out: the kernel closes the socket when the node ends.
func (c ipc) ping(context.Context) error { return nil }

func (c ipc) close() { _ = c.conn.Close() }

// valueReader reads one JSON object or array from source, and no further.
type valueReader struct {
	source                   *bufio.Reader
	depth                    int
	inString, escaped, ended bool
}

func (v *valueReader) Read(p []byte) (int, error) {
	if v.ended {
		return 0, io.EOF
	}
	if _, err := v.source.Peek(1); err != nil {
		return 0, io.ErrUnexpectedEOF
	}
	window, _ := v.source.Peek(min(len(p), v.source.Buffered())) // these bytes are there
	return v.source.Read(p[:v.scan(window)])
}

// scan returns how many of the bytes belong to the value.
func (v *valueReader) scan(window []byte) int {
	for i, b := range window {
		switch {
		case v.escaped:
			v.escaped = false
		case b == '"':
			v.inString = !v.inString
		case v.inString:
			v.escaped = b == '\\'
		case b == '{' || b == '[':
			v.depth++
		case b == '}' || b == ']':
			if v.depth--; v.depth <= 0 {
				v.ended = true
				return i + 1
			}
		}
	}
	return len(window)
}
