//go:build linux

package server_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/testkit"
	"github.com/onceward/onceward/server/servertest"
)

const failoverPolicies = `policies:
  orders: {displayName: Orders}
  payments: {displayName: Payments, mode: replay, wait: 60s}
apis:
  orders: {policy: orders}
  payments: {policy: payments}
`

// replicaVariable turns the test binary into a replica. It holds etcd's address and its own.
const replicaVariable = "FAILOVER_REPLICA"

func TestFailoverChild(t *testing.T) {
	etcd, address, isChild := strings.Cut(os.Getenv(replicaVariable), " ")
	if !isChild {
		t.Skip("the failover tests run this as a process")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	cfg := server.Config{GRPCAddr: address, Policies: []byte(failoverPolicies), Etcd: server.Etcd{Endpoints: []string{etcd}}}
	fmt.Println(servertest.StartConfig(t, cfg).GRPCAddr())
	<-ctx.Done()
}

// replicaProcess reaches etcd through a forwarder of its own, so that it alone can be cut off.
type replicaProcess struct {
	t       *testing.T
	address string
	toEtcd  *forwarder
	cmd     *exec.Cmd
}

func startReplicaProcess(t *testing.T, etcd string) *replicaProcess {
	r := &replicaProcess{t: t, address: testkit.ReservedAddress(t), toEtcd: startForwarder(t, etcd)}
	r.start()
	t.Cleanup(func() { r.stop(syscall.SIGKILL) })
	return r
}

func (r *replicaProcess) start() {
	r.cmd = exec.Command(os.Args[0], "-test.run=^TestFailoverChild$")
	r.cmd.Env = append(os.Environ(), replicaVariable+"="+r.toEtcd.address+" "+r.address)
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, _ := r.cmd.StdoutPipe()
	if err := r.cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	lines := bufio.NewScanner(stdout)
	if lines.Scan(); !strings.HasPrefix(lines.Text(), "127.0.0.1:") {
		lines.Scan()
		r.t.Fatalf("the replica did not start: %s", lines.Text())
	}
}

func (r *replicaProcess) signal(s syscall.Signal) { _ = r.cmd.Process.Signal(s) }

func (r *replicaProcess) stop(s syscall.Signal) {
	r.signal(s)
	_ = r.cmd.Wait()
}

// forwarder is a round-robin TCP balancer with no health checks.
type forwarder struct {
	address string
	// held makes bytes wait, as in a partition. They arrive once it is unlocked.
	held sync.RWMutex
	// latest is the index of the target of the latest connection.
	latest atomic.Int32
}

func startForwarder(t *testing.T, targets ...string) *forwarder {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &forwarder{address: listener.Addr().String()}
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for turn := 0; ; turn = (turn + 1) % len(targets) {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			f.latest.Store(int32(turn))
			callee, err := net.Dial("tcp", targets[turn])
			if err != nil {
				_ = caller.Close()
				continue
			}
			running.Go(func() { f.copy(callee, caller) })
			running.Go(func() { f.copy(caller, callee) })
		}
	})
	return f
}

func (f *forwarder) copy(to, from net.Conn) {
	defer to.Close()
	defer from.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err == nil {
			f.held.RLock()
			_, err = to.Write(buffer[:n])
			f.held.RUnlock()
		}
		if err != nil {
			return
		}
	}
}

// cut holds all bytes until mend is called or the test ends.
func (f *forwarder) cut(t *testing.T) (mend func()) {
	f.held.Lock()
	mend = sync.OnceFunc(f.held.Unlock)
	t.Cleanup(mend)
	return mend
}
