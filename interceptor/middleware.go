package interceptor

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

// Middleware guards the POST and PATCH requests of a handler under the API with this id. Put it
// last, after authentication and rate limits.
//
// client returns the caller's stable, authenticated name, never its token. An error from it
// refuses the request with 401 CLIENT_UNPROVEN, unless it is a refusal or a gRPC status.
func (g *Guard) Middleware(api string, client func(*http.Request) (string, error), opts ...Option) func(http.Handler) http.Handler {
	if client == nil {
		panic("interceptor: Middleware needs a function that names the client")
	}
	gate := g.newGate(opts)
	return func(next http.Handler) http.Handler {
		return &middleware{gate: gate, api: apiName(api), client: client, next: next}
	}
}

type middleware struct {
	*gate
	api    string
	client func(*http.Request) (string, error)
	next   http.Handler
}

func (m *middleware) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !isCheckedMethod(r.Method) {
		m.next.ServeHTTP(w, r)
		return
	}
	var verdict admission
	request, body, refused := m.describe(r)
	if refused == nil {
		verdict, refused = m.admit(r.Context(), request)
	}
	switch {
	case refused != nil:
		rollBack(r.Context())
		refused.WriteProblem(w)
	case verdict.replay != nil:
		rollBack(r.Context())
		writeReplay(w, verdict.replay)
	case verdict.claim != nil:
		defer verdict.claim.end()
		recorder := newRecorder(w, verdict.claim, request.Path)
		m.serve(verdict.claim, recorder, r, body)
		recorder.finish()
	default:
		m.serve(r.Context(), w, r, body)
	}
}

// describe reads the request into a check, and returns the body that it consumed.
func (m *middleware) describe(r *http.Request) (*pb.CheckAndClaimRequest, []byte, *refusal.Error) {
	client, err := clientName(m.client(r))
	if err != nil {
		return nil, nil, asProblem(err)
	}
	body, refused := readBody(r, m.maxBodyBytes)
	if refused != nil {
		return nil, nil, refused
	}
	content := body
	if len(body) == 0 && len(r.PostForm) > 0 && r.MultipartForm == nil {
		content = []byte(r.PostForm.Encode()) // earlier middleware parsed the form
	} else if len(body) == 0 && (r.ContentLength > 0 || r.MultipartForm != nil) {
		return nil, nil, refusal.New(refusal.PolicyMisconfigured, "the body was consumed before the idempotency middleware")
	}

	headers := make(map[string]string, len(r.Header))
	for name, values := range r.Header {
		if !m.isSecret(name) {
			headers[asText(name)] = asText(strings.Join(values, ", "))
		}
	}
	// RequestURI is untouched by http.StripPrefix, which would make two mounts look alike.
	target := r.RequestURI
	if !strings.HasPrefix(target, "/") {
		target = r.URL.RequestURI()
	}
	return &pb.CheckAndClaimRequest{
		Api: m.api, Client: client, Method: r.Method, Path: pathAsText(target), Headers: headers,
		Content: &pb.CheckAndClaimRequest_BodyBytes{BodyBytes: content},
	}, body, nil
}

// asProblem turns a client function's refusal or gRPC status into an HTTP answer.
func asProblem(err error) *refusal.Error {
	if refused := refusal.From(err); refused != nil {
		return refused
	}
	own := status.Convert(err)
	return &refusal.Error{
		Reason: refusal.ClientUnproven, Code: own.Code(), HTTPStatus: runtime.HTTPStatusFromCode(own.Code()), Message: own.Message(),
	}
}

// trustedLength is the most that is allocated on the word of a Content-Length.
const trustedLength = 64 << 10

func readBody(r *http.Request, limit int64) ([]byte, *refusal.Error) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	if r.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	// The spare byte lets the last read see the end without growing the buffer.
	body := make([]byte, 0, min(max(r.ContentLength, 0), trustedLength)+1)
	for {
		if len(body) == cap(body) {
			body = slices.Grow(body, max(len(body), bytes.MinRead))
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case int64(len(body)) > limit:
			return nil, tooLarge(limit)
		case errors.Is(err, io.EOF):
			return body, nil
		case err != nil:
			if outer, ok := errors.AsType[*http.MaxBytesError](err); ok {
				return nil, tooLarge(outer.Limit)
			}
			return nil, refusal.New(refusal.RequestInvalid, "the body could not be read to its end")
		}
	}
}

type bufferedBody struct{ bytes.Reader }

func (*bufferedBody) Close() error { return nil }

// serve runs the handler on a copy of the request with its body put back. GetBody stays unset,
// because with it a reverse proxy's transport would resend the request by itself.
func (m *middleware) serve(ctx context.Context, w http.ResponseWriter, original *http.Request, body []byte) {
	r := original.WithContext(ctx)
	if body != nil {
		restored := new(bufferedBody)
		restored.Reset(body)
		r.Body = restored
	}
	defer func() {
		// net/http removes an upload's temporary files only for the request that it made.
		if r.MultipartForm != original.MultipartForm && r.MultipartForm != nil {
			_ = r.MultipartForm.RemoveAll()
		}
	}()
	m.next.ServeHTTP(w, r)
}
