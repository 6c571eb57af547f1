package socket

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// writeNow writes what the kernel will take without waiting, and returns how
// much that was. An error counts as nothing: the flusher will meet it again.
func writeNow(conn syscall.RawConn, pieces [][]byte) (written int) {
	_ = conn.Write(func(fd uintptr) bool {
		written, _ = unix.Writev(int(fd), pieces)
		return true
	})
	return max(written, 0)
}
