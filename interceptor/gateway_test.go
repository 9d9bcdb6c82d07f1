package interceptor_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/interceptor/internal/shoptest"
	"github.com/onceward/onceward/interceptor/refusal"
)

const (
	gatewayBackendVariable = "TEST_GATEWAY_BACKEND"
	gatewaySecretVariable  = "TEST_GATEWAY_SECRET"
	sharedSecret           = "a secret that both processes know"
)

// permissiveGateway lets HTTP callers set any metadata, as older gateways do.
func permissiveGateway(conn *grpc.ClientConn, opts ...interceptor.Option) http.Handler {
	return gateway(conn, append(interceptor.GatewayOptions(opts...), runtime.WithLegacyHeaderMatching())...)
}

// runGatewayProcess prints its URL, and serves until its input closes.
func runGatewayProcess(backend string) {
	var opts []interceptor.Option
	if secret := os.Getenv(gatewaySecretVariable); secret != "" {
		opts = append(opts, interceptor.WithGatewaySecret(secret))
	}
	fmt.Println(httptest.NewServer(permissiveGateway(must(grpc.NewClient(backend, plaintext)), opts...)).URL)
	must(io.Copy(io.Discard, os.Stdin))
}

func startGatewayProcess(t *testing.T, backend, secret string) string {
	process := exec.Command(must(os.Executable()))
	process.Env = append(os.Environ(), gatewayBackendVariable+"="+backend, gatewaySecretVariable+"="+secret)
	input, output := must(process.StdinPipe()), must(process.StdoutPipe())
	must(process, process.Start())
	t.Cleanup(func() {
		input.Close()
		if err := process.Wait(); err != nil {
			t.Error(err)
		}
	})
	return strings.TrimSpace(must(bufio.NewReader(output).ReadString('\n')))
}

func TestTheRealHTTPMethodDecides(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		opts    []interceptor.Option
		start   func(t *testing.T, backend string) string
		trusted bool
	}{
		"same process": {nil, func(t *testing.T, backend string) string { return serveHTTP(t, permissiveGateway(dial(t, backend))) }, true},
		"another process": {
			[]interceptor.Option{interceptor.WithGatewaySecret(sharedSecret)},
			func(t *testing.T, backend string) string { return startGatewayProcess(t, backend, sharedSecret) }, true,
		},
		"another process with no secret": {nil, func(t *testing.T, backend string) string { return startGatewayProcess(t, backend, "") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newApp(t, "replaying", test.opts...)
			backend := a.serveGRPC()
			rest, native := overHTTP(test.start(t, backend)), overGRPC(dial(t, backend))

			rest.expect(t, call{op: "Save", key: "k"}, fresh("run 1"))
			native.expect(t, call{op: "Save", key: "k"}, replayed("run 1"))
			native.expect(t, call{op: "Save", key: "k2"}, fresh("run 2"))
			rest.expect(t, call{op: "Save", key: "k2", method: http.MethodPatch}, replayed("run 2"))
			rest.expect(t, call{op: "Quote"}, refused(refusal.KeyUnresolved))

			proof := base64.StdEncoding.EncodeToString(make([]byte, 32))
			for _, forged := range []map[string]string{
				{"Grpc-Metadata-Onceward-Http-Method": "GET", "Grpc-Metadata-Onceward-Http-Proof-Bin": proof},
				{"Onceward-Http-Method": "GET"},
				{"Onceward-Http-Method": "PUT", "Onceward-Http-Proof-Bin": proof},
				{"X-Http-Method-Override": "PUT", "Content-Type": "application/x-www-form-urlencoded"},
			} {
				rest.expect(t, call{op: "Save", key: "k", headers: forged}, replayed("run 1"))
				native.expect(t, call{op: "Save", key: "k", headers: forged}, replayed("run 1"))
			}
			a.ran(2)

			for i, method := range []string{http.MethodGet, http.MethodPut, http.MethodDelete} {
				want := refused(refusal.KeyUnresolved)
				if test.trusted {
					want = fresh(fmt.Sprint("run ", 3+i))
				}
				rest.expect(t, call{op: "Save", method: method}, want)
			}
		})
	}
}

func TestAProofOpensOnlyItsOwnRPC(t *testing.T) {
	t.Parallel()
	a := newApp(t, "replaying")
	seen := make(chan metadata.MD, 1)
	a.work = func(ctx context.Context, _ int) error {
		md, _ := metadata.FromIncomingContext(ctx)
		seen <- md
		return nil
	}
	overHTTP(a.gatewayURL()).expect(t, call{op: "Save", method: http.MethodGet, headers: map[string]string{"X-User": "root"}}, fresh("run 1"))
	md := <-seen
	equal(t, "metadata set by an HTTP header", len(md.Get("x-user")), 0)
	_, err := shoptest.NewShopClient(dial(t, a.serveGRPC())).Charge(metadata.NewOutgoingContext(t.Context(), md), &order{})
	equal(t, "reason", refusal.ReasonOf(err), refusal.KeyUnresolved)
}

func TestRESTCallersGetThePolicysHeaderAndStatuses(t *testing.T) {
	t.Parallel()
	a := newApp(t, "strict")
	started, resume := a.pause()
	url := a.gatewayURL()
	send := overHTTP(url)
	referenced := call{headers: map[string]string{"x-order-ref": "café"}}
	first := send.inBackground(referenced)
	<-started
	running := referenced.to(url)
	equal(t, "while running", running.outcome, refused(refusal.InProgress))
	equal(t, "has Retry-After", running.header.Get("Retry-After") != "", true)
	resume()
	equal(t, "first", first(), fresh("run 1"))
	send.expect(t, referenced, replayed("run 1"))
	referenced.body = `{"amount":6}`
	send.expect(t, referenced, outcome{status: http.StatusUnprocessableEntity, reason: refusal.KeyReused})
	send.expect(t, keyed, refused(refusal.KeyUnresolved))
}

func TestAServiceRegisteredPastItsInterceptorsIsRefused(t *testing.T) {
	t.Parallel()
	a := newApp(t, "replaying")
	mux := runtime.NewServeMux(interceptor.GatewayOptions()...)
	send := overHTTP(serveHTTP(t, must(mux, shoptest.RegisterShopHandlerServer(t.Context(), mux, a))))
	send.expect(t, keyed, refused(refusal.PolicyMisconfigured))
	send.expect(t, call{op: "Save", method: http.MethodGet}, fresh("run 1"))
}

func TestAGuessableGatewaySecretIsRefused(t *testing.T) {
	defer func() { equal(t, "panicked", recover() != nil, true) }()
	interceptor.WithGatewaySecret("")
}
