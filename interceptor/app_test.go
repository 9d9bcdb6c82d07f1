package interceptor_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/interceptor/internal/shoptest"
)

// app is one guarded application, reachable over net/http, native gRPC and a gateway.
type app struct {
	shoptest.UnimplementedShopServer
	t      *testing.T
	api    string
	tenant string
	link   *link
	guard  *interceptor.Guard
	runs   atomic.Int32

	// work is the handler's body. run counts from one.
	work func(ctx context.Context, run int) error
	// earlier is the link of the chain before the guard.
	earlier func(ctx context.Context) (context.Context, error)
	// handler replaces the net/http handler.
	handler http.HandlerFunc
	// outer wraps the net/http middleware.
	outer func(http.Handler) http.Handler
}

func newApp(t *testing.T, api string, opts ...interceptor.Option) *app {
	a := &app{
		t: t, api: api, tenant: rand.Text(), link: newLink(),
		work:    func(context.Context, int) error { return nil },
		earlier: func(ctx context.Context) (context.Context, error) { return ctx, nil },
		outer:   func(next http.Handler) http.Handler { return next },
	}
	a.guard = interceptor.NewGuard(a.link, append([]interceptor.Option{interceptor.WithLogger(quiet)}, opts...)...)
	t.Cleanup(a.drain)
	return a
}

func (a *app) drain() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := a.guard.Shutdown(ctx); err != nil {
		a.t.Error(err)
	}
}

func (a *app) ran(want int) {
	a.t.Helper()
	equal(a.t, "handler runs", int(a.runs.Load()), want)
}

// principal reads a token of the form NAME.SERIAL.
func (a *app) principal(authorization string) (string, error) {
	name, _, _ := strings.Cut(strings.TrimPrefix(authorization, "Bearer "), ".")
	switch name {
	case "forged":
		return "", errors.New("signature mismatch")
	case "banned":
		return "", status.Error(codes.PermissionDenied, "banned")
	case "nameless":
		return "", nil
	}
	return a.tenant + name, nil
}

func (a *app) run(ctx context.Context) (*shoptest.Receipt, error) {
	run := int(a.runs.Add(1))
	if err := a.work(ctx, run); err != nil {
		return nil, err
	}
	return &shoptest.Receipt{Text: fmt.Sprint("run ", run)}, nil
}

type (
	order   = shoptest.Order
	receipt = shoptest.Receipt
)

func (a *app) Charge(ctx context.Context, _ *order) (*receipt, error)   { return a.run(ctx) }
func (a *app) Refund(ctx context.Context, _ *order) (*receipt, error)   { return a.run(ctx) }
func (a *app) Save(ctx context.Context, _ *order) (*receipt, error)     { return a.run(ctx) }
func (a *app) Quote(ctx context.Context, _ *order) (*receipt, error)    { return a.run(ctx) }
func (a *app) Marked(ctx context.Context, _ *order) (*receipt, error)   { return a.run(ctx) }
func (a *app) OptedOut(ctx context.Context, _ *order) (*receipt, error) { return a.run(ctx) }

func (a *app) Cancel(ctx context.Context, _ *order) (*emptypb.Empty, error) {
	_, err := a.run(ctx)
	return &emptypb.Empty{}, err
}

func (a *app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if a.handler != nil {
		a.runs.Add(1)
		a.handler(w, r)
		return
	}
	switch reply, err := a.run(r.Context()); {
	case err != nil:
		w.WriteHeader(runtime.HTTPStatusFromCode(status.Code(err)))
	case r.URL.Path == "/Cancel":
		w.WriteHeader(http.StatusNoContent)
	default:
		fmt.Fprintf(w, `{"text":%q}`, reply.GetText())
	}
}

func (a *app) httpHandler() http.Handler {
	guarded := a.guard.Middleware(a.api, func(r *http.Request) (string, error) {
		return a.principal(r.Header.Get("Authorization"))
	})(a)
	return a.outer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			cause := recover()
			if err, _ := cause.(error); errors.Is(err, http.ErrAbortHandler) {
				panic(cause)
			} else if cause != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}()
		ctx, err := a.earlier(r.Context())
		if err != nil {
			w.WriteHeader(runtime.HTTPStatusFromCode(status.Code(err)))
			return
		}
		guarded.ServeHTTP(w, r.WithContext(ctx))
	}))
}

func serveHTTP(t *testing.T, handler http.Handler) string {
	listening := httptest.NewServer(handler)
	t.Cleanup(listening.Close)
	return listening.URL
}

// serveGRPC returns the address of a guarded server with the shop and any other services.
func (a *app) serveGRPC(others ...func(*grpc.Server)) string {
	guarded := grpc.NewServer(grpc.WaitForHandlers(true), grpc.ChainUnaryInterceptor(
		recovery.UnaryServerInterceptor(recovery.WithRecoveryHandler(func(any) error { return status.Error(codes.Internal, "panic") })),
		func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			ctx, err := a.earlier(ctx)
			if err != nil {
				return nil, err
			}
			return handler(ctx, req)
		},
		a.guard.UnaryServerInterceptor(a.api, func(ctx context.Context) (string, error) {
			return a.principal(strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ""))
		}),
	))
	shoptest.RegisterShopServer(guarded, a)
	for _, register := range others {
		register(guarded)
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = guarded.Serve(listener) }()
	a.t.Cleanup(guarded.Stop)
	return listener.Addr().String()
}

var plaintext = grpc.WithTransportCredentials(insecure.NewCredentials())

func dial(t *testing.T, addr string, opts ...grpc.DialOption) *grpc.ClientConn {
	conn := must(grpc.NewClient(addr, append(opts, plaintext)...))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func gateway(conn *grpc.ClientConn, opts ...runtime.ServeMuxOption) http.Handler {
	mux := runtime.NewServeMux(opts...)
	return must(mux, shoptest.RegisterShopHandler(context.Background(), mux, conn))
}
