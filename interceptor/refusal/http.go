package refusal

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
)

// ProblemContentType is the media type of a Problem.
const ProblemContentType = "application/problem+json"

// Problem is a refusal as RFC 9457 JSON.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Reason string `json:"reason"`
	Cause  string `json:"cause,omitempty"`
	Field  string `json:"field,omitempty"`
}

// WriteProblem answers an HTTP request with the refusal.
func (e *Error) WriteProblem(w http.ResponseWriter) {
	w.Header().Set("Content-Type", ProblemContentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	e.setRetryAfter(w.Header())
	w.WriteHeader(e.HTTPStatus)
	// A failed write means that the caller has gone.
	_ = json.NewEncoder(w).Encode(Problem{
		Title: http.StatusText(e.HTTPStatus), Status: e.HTTPStatus, Detail: e.Message,
		Reason: e.Reason.String(), Cause: e.Cause, Field: e.Field,
	})
}

// GatewayErrorHandler gives refusals their own HTTP status and Retry-After, which the
// gateway's mapping from gRPC codes cannot, and leaves the body to next.
func GatewayErrorHandler(next runtime.ErrorHandlerFunc) runtime.ErrorHandlerFunc {
	return func(ctx context.Context, mux *runtime.ServeMux, marshaler runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
		if refused := From(err); refused != nil {
			refused.setRetryAfter(w.Header())
			err = &runtime.HTTPStatusError{HTTPStatus: refused.HTTPStatus, Err: err}
		}
		next(ctx, mux, marshaler, w, r, err)
	}
}

func (e *Error) setRetryAfter(header http.Header) {
	if e.RetryAfter > 0 {
		seconds := (e.RetryAfter + time.Second - 1) / time.Second
		header.Set("Retry-After", strconv.FormatInt(int64(seconds), 10))
	}
}
