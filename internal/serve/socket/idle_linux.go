package socket

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// IdlePoller watches idle sockets with an epoll of its own. A goroutine parked in a
// read would cost each of them a stack, which is three times all its other
// memory, and is scanned in every collection: for 5,000 wallets that is a sixth
// more memory and CPU. The nil poller parks nothing.
type IdlePoller struct {
	fd      int
	epoll   *os.File
	stopped chan struct{}

	mu     sync.Mutex
	parked map[int32]*Conn // by file descriptor
}

// parking is a socket's place in the poller.
type parking struct {
	resume     func() // nil unless it is parked
	fd         int32
	registered bool
}

// NewIdlePoller returns a poller, or nil if the kernel won't give one.
func NewIdlePoller() *IdlePoller {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil
	}
	if unix.SetNonblock(fd, true) != nil { // so that Go's own poller does the waiting
		_ = unix.Close(fd)
		return nil
	}
	p := &IdlePoller{fd: fd, epoll: os.NewFile(uintptr(fd), "epoll"), stopped: make(chan struct{}), parked: map[int32]*Conn{}}
	go p.watch()
	return p
}

// Close ends the poller, after its last socket has been released.
func (p *IdlePoller) Close() {
	if p != nil {
		_ = p.epoll.Close()
		<-p.stopped
	}
}

func (p *IdlePoller) watch() {
	defer close(p.stopped)
	raw, err := p.epoll.SyscallConn()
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
			p.mu.Lock()
			for _, event := range events[:max(n, 0)] {
				// If the descriptor has gone to another socket, that one just waits in Read.
				p.unpark(p.parked[event.Fd])
			}
			p.mu.Unlock()
		}
	})
}

func (p *IdlePoller) park(c *Conn, resume func()) (parked bool) {
	if p == nil {
		return false
	}
	// Control fails once the socket is closed. Until it returns, the socket can't be.
	_ = c.direct.Control(func(fd uintptr) {
		p.mu.Lock()
		defer p.mu.Unlock()
		op := unix.EPOLL_CTL_ADD
		if c.parking.registered {
			op = unix.EPOLL_CTL_MOD
		}
		event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: int32(fd)}
		if parked = unix.EpollCtl(p.fd, op, int(fd), &event) == nil; parked {
			// A closed socket whose wake is still to come may have had this descriptor.
			p.unpark(p.parked[event.Fd])
			c.parking, p.parked[event.Fd] = parking{resume, event.Fd, true}, c
		}
	})
	return parked
}

// wake resumes a socket that has been closed, of which the kernel says nothing.
func (p *IdlePoller) wake(c *Conn) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.unpark(c)
	}
}

func (p *IdlePoller) unpark(c *Conn) {
	if c != nil && c.parking.resume != nil {
		delete(p.parked, c.parking.fd)
		go c.parking.resume() // the owner, whom the server waits for
		c.parking.resume = nil
	}
}
