//go:build !linux

package socket

import "net"

// LimitUnsent does nothing: only Linux stops taking bytes at TCP_NOTSENT_LOWAT.
func LimitUnsent(*net.TCPConn) {}
