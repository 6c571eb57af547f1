package socket

import (
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxPieces is the most that one writev takes.
const maxPieces = 1024

var spareVectors = sync.Pool{New: func() any { return new([maxPieces]unix.Iovec) }}

// writeNow writes what the kernel will take without waiting, and returns how much that was. An error counts
// as nothing: the flusher will meet it again. unix.Writev would allocate a vector for each
// socket, and have the scheduler wake a thread for a call that never blocks.
func writeNow(conn syscall.RawConn, pieces [][]byte) (written int) {
	spare := spareVectors.Get().(*[maxPieces]unix.Iovec)
	defer spareVectors.Put(spare)
	vector := spare[:min(len(pieces), maxPieces)]
	defer clear(vector)
	for i := range vector {
		vector[i].Base = unsafe.SliceData(pieces[i])
		vector[i].SetLen(len(pieces[i]))
	}
	_ = conn.Write(func(fd uintptr) bool {
		if n, _, errno := unix.RawSyscall(unix.SYS_WRITEV, fd, uintptr(unsafe.Pointer(spare)), uintptr(len(vector))); errno == 0 {
			written = int(n)
		}
		return true
	})
	return written
}
