package interceptor_test

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/interceptor/refusal"
)

// call is a request in terms that fit every way of sending it. Empty fields have defaults.
type call struct {
	ctx     context.Context
	method  string
	op      string
	key     string
	token   string
	body    string
	headers map[string]string
}

func (c call) filled() call {
	c.ctx = cmp.Or(c.ctx, context.Background())
	c.method, c.op, c.body = cmp.Or(c.method, http.MethodPost), cmp.Or(c.op, "Charge"), cmp.Or(c.body, `{"amount":5}`)
	headers := map[string]string{"Authorization": "Bearer " + cmp.Or(c.token, "alice.1")}
	if c.key != "" {
		headers["Idempotency-Key"] = c.key
	}
	for name, value := range c.headers {
		headers[name] = value
	}
	c.headers = headers
	return c
}

type outcome struct {
	status   int
	reason   refusal.Reason
	text     string
	replayed bool
}

func fresh(text string) outcome    { return outcome{status: http.StatusOK, text: text} }
func replayed(text string) outcome { return outcome{status: http.StatusOK, text: text, replayed: true} }

func refused(reason refusal.Reason) outcome {
	return outcome{status: refusal.New(reason, "").HTTPStatus, reason: reason}
}

var keyed = call{key: "k"}

type sender func(call) outcome

func (send sender) expect(t *testing.T, c call, want outcome) {
	t.Helper()
	equal(t, "outcome", send(c), want)
}

// inBackground sends the call, and returns a function that waits for its outcome.
func (send sender) inBackground(c call) func() outcome {
	done := make(chan outcome, 1)
	go func() { done <- send(c) }()
	return func() outcome { return <-done }
}

// plainClient neither follows redirects nor decodes, and Go resends nothing on a new connection.
var plainClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       patience,
}

func (c call) request(url string) *http.Request {
	c = c.filled()
	request := must(http.NewRequestWithContext(c.ctx, c.method, url+"/"+c.op, strings.NewReader(c.body)))
	for name, value := range c.headers {
		request.Header.Set(name, value)
	}
	return request
}

// answer is an HTTP response, read to its end.
type answer struct {
	outcome
	header, trailer http.Header
	body            string
	err             error
}

func fetch(client *http.Client, request *http.Request) answer {
	response, err := client.Do(request)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	got := answer{header: response.Header, outcome: outcome{
		status:   response.StatusCode,
		reason:   refusal.ReasonOf(interceptor.RefusalFromResponse(response)),
		replayed: response.Header.Get(interceptor.ReplayedHeader) == "true",
	}}
	body, err := io.ReadAll(response.Body)
	var reply struct{ Text string }
	_ = json.Unmarshal(body, &reply)
	got.text, got.body, got.trailer, got.err = reply.Text, string(body), response.Trailer, err
	return got
}

func (c call) to(url string) answer { return fetch(plainClient, c.request(url)) }

func overHTTP(url string) sender { return func(c call) outcome { return c.to(url).outcome } }

func (c call) outgoing() context.Context {
	c = c.filled()
	return metadata.NewOutgoingContext(c.ctx, metadata.New(c.headers))
}

func overGRPC(conn *grpc.ClientConn) sender {
	return func(c call) outcome {
		c = c.filled()
		request, reply, header := new(order), new(receipt), metadata.MD{}
		must(request, protojson.Unmarshal([]byte(c.body), request))
		err := conn.Invoke(c.outgoing(), "/shoptest.Shop/"+c.op, request, reply, grpc.Header(&header))
		return outcome{
			status: runtime.HTTPStatusFromCode(status.Code(err)), reason: refusal.ReasonOf(err),
			text: reply.GetText(), replayed: len(header.Get(interceptor.ReplayedHeader)) > 0,
		}
	}
}

func (a *app) url() string { return serveHTTP(a.t, a.httpHandler()) }

func (a *app) gatewayURL() string {
	return serveHTTP(a.t, gateway(dial(a.t, a.serveGRPC()), interceptor.GatewayOptions()...))
}

func (a *app) native() sender { return overGRPC(dial(a.t, a.serveGRPC())) }

// A way starts the application's server, once the test has set the application up.
type way func(*app) sender

func everyWay(t *testing.T, test func(t *testing.T, start way)) {
	t.Parallel()
	for name, start := range map[string]way{
		"net/http": func(a *app) sender { return overHTTP(a.url()) },
		"gRPC":     (*app).native,
		"gateway":  func(a *app) sender { return overHTTP(a.gatewayURL()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start)
		})
	}
}

// repeats is what a duplicate of the first run gets, by API.
var repeats = map[string]outcome{"replaying": replayed("run 1"), "rejecting": refused(refusal.DuplicateRequest)}

// pause makes the first run wait until resume is called, and then report its context's state.
func (a *app) pause() (started <-chan struct{}, resume func()) {
	begun := make(chan struct{})
	resumed, resume := context.WithCancel(a.t.Context())
	a.work = func(ctx context.Context, run int) error {
		if run == 1 {
			close(begun)
			<-resumed.Done()
		}
		return ctx.Err()
	}
	return begun, resume
}
