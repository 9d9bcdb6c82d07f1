package testkit

import (
	"net"
	"testing"
)

// ReservedAddress is for a server that stops and starts again. Nothing listens there yet, and no
// other test is given its port meanwhile, because a connection to it stays open.
func ReservedAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	address := listener.Addr().String()
	for _, open := range []func() (net.Conn, error){func() (net.Conn, error) { return net.Dial("tcp", address) }, listener.Accept} {
		end, err := open()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = end.Close() })
	}
	return address
}
