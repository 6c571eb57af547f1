package socket

import (
	"net"

	"golang.org/x/sys/unix"
)

// LimitUnsent has the kernel hold no more than a usual block for a peer that doesn't read. It would hold megabytes, and
// its memory for TCP is shared: once that runs short it drops everybody's packets. Bytes in flight are not limited.
func LimitUnsent(conn *net.TCPConn) {
	if raw, err := conn.SyscallConn(); err == nil { // or else it is closed
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, turnlessWrite)
		})
	}
}
