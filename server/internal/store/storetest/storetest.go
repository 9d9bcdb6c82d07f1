// Package storetest gives tests a real etcd.
package storetest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/onceward/onceward/server/internal/store/etcd"
	"github.com/onceward/onceward/server/internal/testkit"
)

// Embedded opens an embedded store that is closed when the test ends.
func Embedded(t testing.TB) *etcd.Store {
	t.Helper()
	return Open(t, etcd.Config{DataDir: t.TempDir()})
}

// Open opens a store that is closed when the test ends.
func Open(t testing.TB, cfg etcd.Config) *etcd.Store {
	t.Helper()
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	opened, err := etcd.Open(t.Context(), cfg)
	if err != nil {
		t.Fatalf("open the store: %v", err)
	}
	t.Cleanup(func() {
		if err := opened.Close(); err != nil {
			t.Errorf("close the store: %v", err)
		}
	})
	return opened
}

// Etcd is a one-member cluster on a loopback port, for replicas to share.
type Etcd struct {
	Endpoint string
	t        testing.TB
	cfg      *embed.Config
	// stop is nil while the cluster is stopped.
	stop func()
	// stopped keeps calls out while the store is closed under them, which would panic.
	stopped sync.RWMutex
}

// StartEtcd starts a cluster that is stopped when the test ends. It runs in this process, unless
// ONCEWARD_TEST_ETCD names an etcd program.
func StartEtcd(t testing.TB, adjust ...func(*embed.Config)) *Etcd {
	t.Helper()
	cfg, endpoint := embed.NewConfig(), testkit.ReservedAddress(t)
	cfg.Dir = t.TempDir()
	cfg.ListenClientUrls, cfg.ListenPeerUrls = []url.URL{{Scheme: "http", Host: endpoint}}, nil
	cfg.TickMs, cfg.ElectionMs = 20, 200
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	for _, change := range adjust {
		change(cfg)
	}
	e := &Etcd{Endpoint: endpoint, t: t, cfg: cfg}
	cfg.GRPCAdditionalServerOptions = append(cfg.GRPCAdditionalServerOptions, grpc.ChainUnaryInterceptor(e.unlessStopped))
	t.Cleanup(e.Stop)
	e.Start()
	return e
}

func (e *Etcd) unlessStopped(ctx context.Context, in any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if !e.stopped.TryRLock() {
		return nil, status.Error(codes.Unavailable, "etcd is stopping")
	}
	defer e.stopped.RUnlock()
	return handler(ctx, in)
}

// Start starts a stopped cluster again, on the same port and data.
func (e *Etcd) Start() {
	e.t.Helper()
	if program := os.Getenv("ONCEWARD_TEST_ETCD"); program != "" {
		e.startProgram(program)
		return
	}
	member, err := embed.StartEtcd(e.cfg)
	if err != nil {
		e.t.Fatalf("start etcd: %v", err)
	}
	<-member.Server.ReadyNotify()
	e.stop = func() {
		e.stopped.Lock()
		defer e.stopped.Unlock()
		member.Server.HardStop() // Close alone would wait for open watches
		member.Close()
	}
}

// startProgram passes on the settings that tests adjust, but for TLS.
func (e *Etcd) startProgram(program string) {
	e.t.Helper()
	clients := "http://" + e.Endpoint
	child := exec.Command(program, "--data-dir", e.cfg.Dir, "--heartbeat-interval", "20", "--election-timeout", "200",
		"--listen-client-urls", clients, "--advertise-client-urls", clients, "--listen-peer-urls", "http://"+testkit.ReservedAddress(e.t),
		"--auth-token", e.cfg.AuthToken, "--bcrypt-cost", fmt.Sprint(e.cfg.BcryptCost), "--quota-backend-bytes", fmt.Sprint(e.cfg.QuotaBackendBytes))
	if err := child.Start(); err != nil {
		e.t.Fatalf("start etcd: %v", err)
	}
	e.stop = func() {
		_ = child.Process.Kill()
		_ = child.Wait() // reports the kill
	}
	probe := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}
	Await(e.t, "etcd to listen", func() bool {
		response, err := probe.Get(clients + "/version")
		return err == nil && response.Body.Close() == nil
	})
}

// Stop stops the cluster.
func (e *Etcd) Stop() {
	if e.stop != nil {
		e.stop()
		e.stop = nil
	}
}

// Client connects to the cluster directly.
func (e *Etcd) Client() *clientv3.Client {
	e.t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{e.Endpoint}, Logger: zap.NewNop()})
	if err != nil {
		e.t.Fatalf("connect to etcd: %v", err)
	}
	e.t.Cleanup(func() { _ = client.Close() })
	return client
}
