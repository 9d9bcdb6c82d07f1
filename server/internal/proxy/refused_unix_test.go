//go:build unix

package proxy_test

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestARefusedConnectionFreesTheKey(t *testing.T) {
	// A port that is bound but not listening refuses connections, and no other program can take it.
	socket := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))
	file := os.NewFile(uintptr(socket), "upstream")
	defer file.Close()
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	upstream := newBackend(t, created)
	upstream.URL = fmt.Sprint("http://127.0.0.1:", must(syscall.Getsockname(socket)).(*syscall.SockaddrInet4).Port)
	r := startBefore(t, upstream, standardRoutes, server.Config{})
	for _, path := range []string{"/replay", "/replay", "/reject", "/reject", "/unchecked"} {
		r.post(path).refused(502, refusal.UpstreamNotReached)
	}

	if err := syscall.Listen(socket, 16); err != nil {
		t.Fatal(err)
	}
	_ = upstream.Listener.Close()
	upstream.URL, upstream.Listener = "", must(net.FileListener(file))
	upstream.Start()
	r.post("/replay").fresh(201, "run 1")
	wantHeaders(t, r.last().Header, "Idempotency-Recovered", "false")
	r.post("/reject").fresh(201, "run 2")
}
