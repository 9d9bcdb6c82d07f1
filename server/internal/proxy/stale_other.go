//go:build !unix || aix

package proxy

import "net"

// isStale cannot peek at a socket here, so only the transport notices a closed connection.
func isStale(net.Conn) bool { return false }
