package socket

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Lot watches idle sockets with an epoll of its own. A goroutine parked in a
// read would cost each of them a stack, which is three times all its other
// memory, and is scanned in every collection. The nil lot parks nothing.
type Lot struct {
	fd      int
	epoll   *os.File
	stopped chan struct{}

	mu     sync.Mutex
	parked map[int32]*Conn // by file descriptor
}

// ticket is a socket's place in the lot.
type ticket struct {
	resume     func() // nil unless it is parked
	fd         int32
	registered bool
}

// NewLot returns a lot, or nil if the kernel won't give one.
func NewLot() *Lot {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil
	}
	if unix.SetNonblock(fd, true) != nil { // so that Go's own poller does the waiting
		_ = unix.Close(fd)
		return nil
	}
	l := &Lot{fd: fd, epoll: os.NewFile(uintptr(fd), "epoll"), stopped: make(chan struct{}), parked: map[int32]*Conn{}}
	go l.watch()
	return l
}

// Close ends the lot, after its last socket has been released.
func (l *Lot) Close() {
	if l != nil {
		_ = l.epoll.Close()
		<-l.stopped
	}
}

func (l *Lot) watch() {
	defer close(l.stopped)
	raw, err := l.epoll.SyscallConn()
	if err != nil {
		return // it has been closed already
	}
	events := make([]unix.EpollEvent, 256)
	// The function runs whenever the epoll has events, until Close.
	_ = raw.Read(func(fd uintptr) (done bool) {
		for {
			n, err := unix.EpollWait(int(fd), events, 0)
			if n <= 0 && err != unix.EINTR {
				return false
			}
			l.mu.Lock()
			for _, event := range events[:max(n, 0)] {
				// If the descriptor has gone to another socket, that one just waits in Read.
				l.unpark(l.parked[event.Fd])
			}
			l.mu.Unlock()
		}
	})
}

func (l *Lot) park(c *Conn, resume func()) (parked bool) {
	if l == nil {
		return false
	}
	// Control fails once the socket is closed. Until it returns, the socket can't be.
	_ = c.direct.Control(func(fd uintptr) {
		l.mu.Lock()
		defer l.mu.Unlock()
		op := unix.EPOLL_CTL_ADD
		if c.ticket.registered {
			op = unix.EPOLL_CTL_MOD
		}
		event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: int32(fd)}
		if parked = unix.EpollCtl(l.fd, op, int(fd), &event) == nil; parked {
			// A closed socket whose wake is still to come may have had this descriptor.
			l.unpark(l.parked[event.Fd])
			c.ticket, l.parked[event.Fd] = ticket{resume, event.Fd, true}, c
		}
	})
	return parked
}

// wake resumes a socket that has been closed, of which the kernel says nothing.
func (l *Lot) wake(c *Conn) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.unpark(c)
	}
}

func (l *Lot) unpark(c *Conn) {
	if c != nil && c.ticket.resume != nil {
		delete(l.parked, c.ticket.fd)
		go c.ticket.resume() // the owner, whom the server waits for
		c.ticket.resume = nil
	}
}
