package interceptor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

// Endpoint is a guard for one API, with one adapter's options. It knows no transport: an adapter
// calls Begin, runs its handler under the Run that it gets, and settles that.
type Endpoint struct {
	guard *Guard
	api   string
	settings
}

// Endpoint returns the core that adapters are built on, for the API with this id.
func (g *Guard) Endpoint(api string, opts ...Option) *Endpoint {
	return &Endpoint{guard: g, api: apiName(api), settings: g.settings.with(opts)}
}

// Request is an incoming request, in terms that fit every transport. The guard may keep its
// strings, map and body after the request has ended, so they must not be reused.
type Request struct {
	// Client is the caller's stable, authenticated name.
	Client string
	// Method is the HTTP method, and POST where there is none.
	Method string
	// Path is the path with its query, or an RPC's full name.
	Path string
	// Headers has Host too, and repeats joined by commas. Begin removes the secret ones.
	Headers map[string]string
	// Body is the content as it was sent, or an RPC's request as proto JSON.
	Body []byte
	// Key is the idempotency key, if the policy is not to read it from the request.
	Key string
	// Reference is shown to people with an unsettled claim. It overrides WithReference.
	Reference string

	rpc *methodRule
}

// Header returns the value of the header with this name, in any letter case.
func (r Request) Header(name string) string {
	for candidate, value := range r.Headers {
		if strings.EqualFold(candidate, name) {
			return value
		}
	}
	return ""
}

// Verdict is the answer to a request. With no field set, the request runs unchecked.
type Verdict struct {
	// Run is the claim to run the request under. The adapter must end it.
	Run *Run
	// Replay is the stored response to send, in place of running the request.
	Replay *pb.Response
	// Refusal is why the request must not run.
	Refusal *refusal.Error
}

// Begin checks a request. One that it claims must run, even if ctx has ended meanwhile: its retry
// may already have been told that it did.
func (e *Endpoint) Begin(ctx context.Context, request Request) Verdict {
	var verdict Verdict
	switch {
	case strings.TrimSpace(request.Client) == "":
		verdict.Refusal = refusal.New(refusal.PolicyMisconfigured, "the client function returned an empty name")
	case int64(len(request.Body)) > e.maxBodyBytes:
		verdict.Refusal = tooLarge(e.maxBodyBytes)
	default:
		verdict = e.admit(ctx, e.describe(ctx, request))
	}
	if verdict.Refusal != nil || verdict.Replay != nil {
		rollBack(ctx)
	}
	return verdict
}

// Reject is the verdict on a request that never got as far as Begin. An error that is neither a
// refusal nor a gRPC status is taken for the client function's, and kept from the caller.
func (e *Endpoint) Reject(ctx context.Context, err error) Verdict {
	rollBack(ctx)
	if refused := refusal.From(err); refused != nil {
		return Verdict{Refusal: refused}
	}
	refused := refusal.New(refusal.ClientUnproven, "")
	if own := statusIn(err); own != nil {
		carried := own.GRPCStatus()
		refused.Code, refused.HTTPStatus, refused.Message = carried.Code(), runtime.HTTPStatusFromCode(carried.Code()), carried.Message()
		refused.ShouldRetry = carried.Code() == codes.Unavailable || carried.Code() == codes.ResourceExhausted
	}
	return Verdict{Refusal: refused}
}

type statusError interface {
	error
	GRPCStatus() *status.Status
}

func statusIn(err error) statusError {
	if own, ok := errors.AsType[statusError](err); ok && own.GRPCStatus().Code() != codes.OK {
		return own
	}
	return nil
}

func tooLarge(limit int64) *refusal.Error {
	return refusal.New(refusal.RequestTooLarge, fmt.Sprintf("the body is over the limit of %d bytes", limit))
}

// MaxReferenceBytes is the longest reference that the service takes. A guard cuts a longer one.
const MaxReferenceBytes = 128

func (e *Endpoint) describe(ctx context.Context, request Request) *pb.CheckAndClaimRequest {
	for name, value := range request.Headers {
		if e.isSecret(name) || asText(name) != name {
			delete(request.Headers, name)
		} else if text := asText(value); text != value {
			request.Headers[name] = text
		}
	}
	reference := request.Reference
	if reference == "" && e.reference != nil {
		reference = e.reference(ctx, request)
	}
	check := &pb.CheckAndClaimRequest{
		Api: e.api, Client: asText(request.Client), Method: request.Method, CheckMethod: !isCheckedMethod(request.Method),
		Path: pathAsText(request.Path), Headers: request.Headers, Content: &pb.CheckAndClaimRequest_BodyBytes{BodyBytes: request.Body},
		Key: asText(request.Key), Reference: strings.ToValidUTF8(reference[:min(len(reference), MaxReferenceBytes)], ""),
	}
	if rpc := request.rpc; rpc != nil {
		check.Api, check.Window, check.ProtoJson = cmp.Or(rpc.api, e.api), rpc.mark.GetWindow(), true
	}
	return check
}

const apiPrefix = "apis/"

// apiName accepts an API's id or its resource name.
func apiName(api string) string {
	return apiPrefix + strings.TrimPrefix(api, apiPrefix)
}
