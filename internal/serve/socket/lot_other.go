//go:build !linux

package socket

// Lot would park idle sockets. Here each keeps its goroutine instead.
type Lot struct{}

type ticket struct{}

// NewLot returns a lot that parks nothing.
func NewLot() *Lot { return nil }

// Close does nothing.
func (*Lot) Close() {}

func (*Lot) park(*Conn, func()) bool { return false }

func (*Lot) wake(*Conn) {}
