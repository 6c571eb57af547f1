//go:build !linux

package socket

// IdlePoller would park idle sockets. Here each keeps its goroutine instead.
type IdlePoller struct{}

type parking struct{}

// NewIdlePoller returns a poller that parks nothing.
func NewIdlePoller() *IdlePoller { return nil }

// Close does nothing.
func (*IdlePoller) Close() {}

func (*IdlePoller) park(*Conn, func()) bool { return false }

func (*IdlePoller) wake(*Conn) {}
