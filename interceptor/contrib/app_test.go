package contrib_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/status"

	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/interceptor/internal/shoptest"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server"
)

const policies = `
policies:
  replaying:  {displayName: Replaying, mode: replay}
  rejecting:  {displayName: Rejecting, headerName: Idempotency-Key}
  recovering: {displayName: Recovering, mode: replay, onAbandoned: retry}
  shadowing:  {displayName: Shadowing, mode: replay, shadow: true}
  tenants:    {displayName: Tenants, mode: replay, partitionHeaders: [Host, X-Tenant-Id]}
apis:
  replaying:  {policy: replaying}
  rejecting:  {policy: rejecting}
  recovering: {policy: recovering}
  shadowing:  {policy: shadowing}
  tenants:    {policy: tenants}
  open:       {}
`

func init() { gin.SetMode(gin.ReleaseMode) }

// app is one application, which every adapter can serve.
type app struct {
	shoptest.UnimplementedShopServer
	t      testing.TB
	guard  *interceptor.Guard
	api    string
	tenant string
	runs   atomic.Int32
	// padding follows the text of each receipt.
	padding string
	// work is the handler's body. run counts from one, and the error is a gRPC status.
	work func(ctx context.Context, run int) error
}

func newApp(t testing.TB, onceward *server.Server, api string) *app {
	a := &app{t: t, api: api, tenant: rand.Text()}
	a.guard = interceptor.NewGuard(onceward.CheckClient(), interceptor.WithLogger(slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { must(0, a.guard.Shutdown(context.Background())) })
	return a
}

func (a *app) client(token string) (string, error) {
	if token == "forged" {
		return "", errors.New("signature mismatch")
	}
	return a.tenant + token, nil
}

func (a *app) Charge(ctx context.Context, _ *shoptest.Order) (*shoptest.Receipt, error) {
	run := int(a.runs.Add(1))
	if a.work != nil {
		if err := a.work(ctx, run); err != nil {
			return nil, err
		}
	}
	return &shoptest.Receipt{Text: fmt.Sprint("run ", run) + a.padding}, nil
}

func statusOf(err error) int { return runtime.HTTPStatusFromCode(status.Code(err)) }

// call is a request in terms that fit every adapter.
type call struct {
	key, token, host, tenant string
	amount                   int64
	// labels, if set, replaces the order's few.
	labels map[string]string
}

var keyed = call{key: "k"}

// order has a map, whose protobuf bytes differ from one send to the next.
func (c call) order() *shoptest.Order {
	if c.labels != nil {
		return &shoptest.Order{Amount: c.amount, Labels: c.labels}
	}
	return &shoptest.Order{Amount: c.amount, Labels: map[string]string{"a": "1", "b": "2", "c": "3", "d": "4"}}
}

func (c call) header() http.Header {
	header := http.Header{"Authorization": {cmp.Or(c.token, "alice")}}
	if c.key != "" {
		header.Set("Idempotency-Key", c.key)
	}
	if c.tenant != "" {
		header.Set("X-Tenant-Id", c.tenant)
	}
	return header
}

type answer struct {
	status   int
	reason   refusal.Reason
	text     string
	replayed bool
	retry    string
}

type sender func(call) answer

func fresh(text string) answer    { return answer{status: http.StatusOK, text: text} }
func replayed(text string) answer { return answer{status: http.StatusOK, text: text, replayed: true} }

func refused(reason refusal.Reason) answer {
	usual := refusal.New(reason, "")
	return answer{status: usual.HTTPStatus, reason: reason, retry: fmt.Sprint(usual.ShouldRetry)}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("test set-up failed: %v", err))
	}
	return value
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
