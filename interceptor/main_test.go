package interceptor_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/server"
)

const policies = `
policies:
  replaying:  {displayName: Replaying, mode: replay}
  rejecting:  {displayName: Rejecting, headerName: Idempotency-Key}
  plain:      {displayName: Plain}
  strict:     {displayName: Strict, mode: replay, mismatchStatus: 422, headerName: X-Order-Ref}
  scoped:     {displayName: Scoped, mode: replay, scope: operation}
  brief:      {displayName: Brief, mode: replay, hold: 4s}
  recovering: {displayName: Recovering, mode: replay, hold: 2s, onAbandoned: retry}
  freeing:    {displayName: Freeing, mode: replay, releaseOn: [5xx]}
  fields:     {displayName: Fields, identifierSource: payload-fields, identifierFields: [request_id]}
  payload:    {displayName: Payload, identifierSource: full-payload}
apis:
  replaying:  {policy: replaying}
  rejecting:  {policy: rejecting}
  plain:      {policy: plain}
  strict:     {policy: strict}
  scoped:     {policy: scoped}
  brief:      {policy: brief}
  recovering: {policy: recovering}
  freeing:    {policy: freeing}
  fields:     {policy: fields}
  payload:    {policy: payload}
  open:       {}
`

// patience bounds every wait, and is only ever used up by a failing test.
const patience = 30 * time.Second

var (
	// onceward serves every test. Each keeps to client names of its own.
	onceward *server.Server
	quiet    = slog.New(slog.DiscardHandler)
)

func TestMain(m *testing.M) {
	if backend := os.Getenv(gatewayBackendVariable); backend != "" {
		runGatewayProcess(backend)
		return
	}
	goleak.VerifyTestMain(withOnceward{m})
}

type withOnceward struct{ tests *testing.M }

func (w withOnceward) Run() int {
	dataDir, err := os.MkdirTemp("", "interceptor-test-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dataDir)
	onceward, err = server.Start(context.Background(), server.Config{
		DataDir: dataDir, GRPCAddr: "127.0.0.1:0", Policies: []byte(policies), Logger: quiet,
	})
	if err != nil {
		log.Print(err)
		return 1
	}
	code := w.tests.Run()
	if err := onceward.Shutdown(context.Background()); err != nil {
		log.Print(err)
		return 1
	}
	return code
}

func TestApplicationsLinkNeitherServerNorEtcd(t *testing.T) {
	listed := must(exec.Command("go", "list", "-deps", "./...").Output())
	if !strings.Contains(string(listed), "onceward/gen/idempotency/v1") {
		t.Fatalf("go list printed %q", listed)
	}
	for name := range strings.FieldsSeq(string(listed)) {
		if strings.HasPrefix(name, "github.com/onceward/onceward/server") || strings.HasPrefix(name, "go.etcd.io/") {
			t.Errorf("interceptor depends on %s", name)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("test set-up failed: %v", err))
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}
