package socket

import (
	"errors"
	"net"
	"os"
	"time"

	"github.com/ethpush/ethpush/internal/serve/quota"
)

// StallConn is a connection whose writes may take any time, but fail once the
// peer has taken no bytes for the write timeout. It goes beneath TLS, which
// cannot go on after a deadline.
type StallConn struct {
	*net.TCPConn
	Guard *quota.Connection
}

func (c StallConn) Write(b []byte) (written int, err error) {
	timeout := c.Guard.Duration(quota.WriteTimeout)
	// A deadline left behind would fail the next direct write.
	defer func() { _ = c.SetWriteDeadline(time.Time{}) }()
	// The kernel wakes a writer only when much of its buffer is free, so a
	// trickling reader shows itself only to one who tries again.
	for took := time.Now(); ; {
		_ = c.SetWriteDeadline(time.Now().Add(timeout / 4)) // if it is closed, Write says so
		n, err := c.TCPConn.Write(b[written:])
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		if n > 0 {
			took = time.Now()
		} else if time.Since(took) >= timeout {
			return written, c.Guard.Expire(quota.WriteTimeout)
		}
	}
}
