//go:build deploy

package deploy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/server/internal/store/storetest"
	"github.com/onceward/onceward/server/internal/testkit"
)

// backend echoes each body, and counts how often it came.
type backend struct {
	mu   sync.Mutex
	runs map[string]int
}

func startBackend(t *testing.T) *backend {
	b := &backend{runs: map[string]int{}}
	listener, err := net.Listen("tcp", "127.0.0.1:8080")
	check(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		b.mu.Lock()
		b.runs[string(body)]++
		b.mu.Unlock()
		time.Sleep(10 * time.Millisecond) // so that a stopping replica has requests in flight
		_, _ = w.Write(body)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return b
}

func (b *backend) runsOf(key string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.runs[key]
}

func pay(address, key string) error {
	status, body := call(client, "http://"+address+"/payments", key, "X-Api-Key: "+token, "Idempotency-Key: "+key)
	if status != http.StatusOK || body != key {
		return fmt.Errorf("%s got %d %s", key, status, body)
	}
	return nil
}

// startReplica runs the proxy on the usual ports of a loopback address.
func startReplica(t *testing.T, host string, flags ...string) *process {
	replica := start(t, nil, append([]string{
		imageRoot + "/bin/onceward", "serve", "--grpc-addr=", "--http-addr", host + ":7401", "--shutdown-delay=5s",
		"--policies", testkit.WriteFile(t, "policies.yaml", policies), "--tokens", testkit.WriteFile(t, "tokens.yaml", tokens),
		"--proxy", testkit.WriteFile(t, "proxy.yaml", "listen: "+host+":7402\n"+routes),
	}, flags...)...)
	awaitOK(t, client, "http://"+host+":7401/readyz")
	return replica
}

func nginx(t *testing.T) []string {
	recipe, err := filepath.Abs("gateway/nginx.conf")
	check(t, err)
	config := "daemon off; user root; pid pid; error_log stderr; events {} http { access_log off; include " + recipe + ";"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path " + kind + ";"
	}
	return []string{"nginx", "-p", t.TempDir(), "-c", testkit.WriteFile(t, "nginx.conf", config+"}")}
}

// startFleet runs the gateway in front of two replicas, which it returns by host.
func startFleet(t *testing.T, gateway []string, store string) map[string]*process {
	replicas := map[string]*process{}
	for _, host := range []string{"127.0.0.2", "127.0.0.3"} {
		replicas[host] = startReplica(t, host, store)
	}
	start(t, nil, gateway...)
	awaitOK(t, client, "http://127.0.0.1:8000/")
	return replicas
}

// A roll seldom hits this moment, so a frozen replica stands in for it.
func TestNginxResendsAPaymentThatAReplicaAcceptedAndNeverRead(t *testing.T) {
	backend := startBackend(t)
	frozen := startFleet(t, nginx(t), "--postgres-url="+storetest.PostgresURL(t))["127.0.0.2"]
	check(t, frozen.Process.Signal(syscall.SIGSTOP))
	keys, answers := []string{"a", "b", "c", "d"}, make(chan error, 4)
	for _, key := range keys {
		go func() { answers <- pay("127.0.0.1:8000", key) }()
	}
	for i := range keys {
		if i == len(keys)/2 { // the other replica has answered its half
			check(t, frozen.Process.Kill())
		}
		check(t, <-answers)
	}
	for _, key := range keys {
		want(t, "runs of "+key, backend.runsOf(key), 1)
	}
}

func TestARollingRestartBehindAGatewayFailsNothingAndRepeatsNothing(t *testing.T) {
	t.Run("nginx", func(t *testing.T) { rollBehind(t, nginx(t), 0) })
	t.Run("traefik", func(t *testing.T) {
		rollBehind(t, []string{
			"traefik", "--global.checkNewVersion=false", "--entryPoints.web.address=:8000", "--providers.file.filename=gateway/traefik.yaml",
		}, 2*time.Second)
	})
}

// rollBehind pauses after each restart for as long as the gateway's recipe asks.
func rollBehind(t *testing.T, gateway []string, pause time.Duration) {
	const callers, maxPayments = 8, 100_000
	backend, store := startBackend(t), "--postgres-url="+storetest.PostgresURL(t)
	replicas := startFleet(t, gateway, store)
	status, _ := call(client, "http://127.0.0.1:8000/named", "forged", "X-Client-Id: alice", "Idempotency-Key: k")
	want(t, "a caller that names itself", status, http.StatusUnauthorized)

	var sent atomic.Int64
	var done atomic.Bool
	var traffic sync.WaitGroup
	finish := func() { done.Store(true); traffic.Wait() }
	defer finish()
	for range callers {
		traffic.Go(func() {
			for !done.Load() && sent.Load() < maxPayments {
				key := fmt.Sprint(sent.Add(1))
				for range 2 {
					if err := pay("127.0.0.1:8000", key); err != nil {
						t.Error(err)
						return
					}
				}
			}
		})
	}
	for host, replica := range replicas {
		replica.stop(t)
		startReplica(t, host, store)
		time.Sleep(pause)
	}
	for host := range replicas {
		testkit.Eventually(t, "payments through the new "+host, func() bool { return t.Failed() || serves(host) })
	}
	finish()
	for i := range sent.Load() {
		want(t, fmt.Sprint("runs of payment ", i+1), backend.runsOf(fmt.Sprint(i+1)), 1)
	}
	t.Logf("%d payments, each sent twice", sent.Load())
}

func serves(host string) bool {
	_, metrics := call(client, "http://"+host+":7401/metrics", "", "Authorization: Bearer "+token)
	return strings.Contains(metrics, `onceward_proxy_requests_total{route="/payments"`)
}
