//go:build !linux && !darwin

package socket

import "syscall"

// writeNow leaves everything to the flusher, on systems without a writev that doesn't wait.
func writeNow(syscall.RawConn, [][]byte) int { return 0 }
