//go:build unix && !aix

package proxy

import (
	"errors"
	"net"
	"syscall"
)

// isStale reports whether anything has arrived on an idle HTTP/1.1 connection. That can only be
// the upstream's close, or its last words before one.
func isStale(conn net.Conn) bool {
	stale := true
	if socket, err := conn.(syscall.Conn).SyscallConn(); err == nil {
		// Control fails on a closed socket, which is stale too.
		_ = socket.Control(func(fd uintptr) {
			var next [1]byte
			_, _, err := syscall.Recvfrom(int(fd), next[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
			stale = !errors.Is(err, syscall.EAGAIN)
		})
	}
	return stale
}
