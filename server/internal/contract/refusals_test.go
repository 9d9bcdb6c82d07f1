package contract

import (
	"errors"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// refusal is a row of the status table. The rows are spelled out here, apart from the product's.
type refusal struct {
	http       int
	code       codes.Code
	reason     string
	message    string
	retryAfter time.Duration
	// field and cause are compared if they are set.
	field, cause string
}

var (
	duplicate     = refusal{http: 409, code: codes.AlreadyExists, reason: "DUPLICATE_REQUEST", message: "Duplicate request: a request with the same idempotency key already processed"}
	keyReused     = refusal{http: 400, code: codes.InvalidArgument, reason: "KEY_REUSED", message: "Idempotency key reused with different request"}
	inProgress    = refusal{http: 409, code: codes.Aborted, reason: "IN_PROGRESS", message: "Request is already being processed", retryAfter: time.Second}
	unknown       = refusal{http: 409, code: codes.Aborted, reason: "OUTCOME_UNKNOWN", message: "The request may or may not have been processed; do not send it again under a new key"}
	notRetained   = refusal{http: 409, code: codes.AlreadyExists, reason: "RESPONSE_NOT_RETAINED", message: "The request was already processed, and its response was not retained"}
	misconfigured = refusal{http: 500, code: codes.Internal, reason: "POLICY_MISCONFIGURED", message: "Idempotency policy is not configured correctly"}
	checkFailed   = refusal{http: 500, code: codes.Internal, reason: "CHECK_FAILED", message: "The idempotency check could not be completed"}
	claimLost     = refusal{http: 400, code: codes.FailedPrecondition, reason: "CLAIM_LOST", message: "The claim is no longer held"}
)

func unresolved(field, cause string) refusal {
	return refusal{http: 400, code: codes.InvalidArgument, reason: "KEY_UNRESOLVED", message: "Idempotency key is missing or could not be resolved", field: field, cause: cause}
}

func invalid(cause string) refusal {
	return refusal{http: 400, code: codes.InvalidArgument, reason: "REQUEST_INVALID", message: "Request is invalid: " + cause}
}

func tooLarge(cause string) refusal {
	return refusal{http: 413, code: codes.ResourceExhausted, reason: "REQUEST_TOO_LARGE", message: "Request is too large: " + cause}
}

func storeFull(cause string) refusal {
	return refusal{http: 503, code: codes.Unavailable, reason: "STORE_FULL", message: "The idempotency store is full: " + cause, retryAfter: 5 * time.Second}
}

// plainError has no ErrorInfo.
func plainError(http int, code codes.Code, message string) refusal {
	return refusal{http: http, code: code, message: message}
}

func (r refusal) because(cause string) refusal {
	r.cause = cause
	return r
}

// refusalOf reads an error as a caller with no Onceward library would.
func refusalOf(err error) (got refusal) {
	carried := status.Convert(err)
	got.code, got.message = carried.Code(), carried.Message()
	for _, detail := range carried.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			if detail.Domain == "onceward" {
				got.reason, got.cause = detail.Reason, detail.Metadata["cause"]
				got.http, _ = strconv.Atoi(detail.Metadata["httpStatus"])
			}
		case *errdetails.BadRequest:
			got.field = detail.FieldViolations[0].Field
		case *errdetails.RetryInfo:
			got.retryAfter = detail.RetryDelay.AsDuration()
		}
	}
	return got
}

func (c *caller) wantRefusal(want refusal, err error) {
	c.t.Helper()
	got := refusalOf(err)
	if want.cause == "" {
		got.cause = ""
	}
	if want.reason == "" {
		got.http = want.http
	}
	if got != want {
		c.t.Fatalf("got %+v\nwant %+v", got, want)
	}
	if overHTTP, ok := errors.AsType[*restError](err); ok {
		seconds, _ := strconv.Atoi(overHTTP.retryAfter)
		if overHTTP.httpStatus != want.http || time.Duration(seconds)*time.Second != want.retryAfter {
			c.t.Fatalf("got HTTP %d with Retry-After %q, want %+v", overHTTP.httpStatus, overHTTP.retryAfter, want)
		}
	}
}
