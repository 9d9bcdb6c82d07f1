package interceptor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

// admission is the verdict on a request that was not refused. With neither field set, the
// request passes unchecked.
type admission struct {
	claim  *claim
	replay *pb.Response
}

func isCheckedMethod(method string) bool {
	return strings.EqualFold(method, http.MethodPost) || strings.EqualFold(method, http.MethodPatch)
}

// admit asks the service about a request. The caller must end the claim it is given.
func (g *gate) admit(ctx context.Context, request *pb.CheckAndClaimRequest) (admission, *refusal.Error) {
	if ctx.Err() != nil {
		return admission{}, callerGone()
	}
	if !g.guard.enter() {
		return admission{}, refusal.New(refusal.CheckFailed, "the server is shutting down")
	}
	request.AttemptId = rand.Text()
	calls := serviceContext(ctx)
	answer, refused := g.check(ctx, calls, request)
	if answer.GetDecision() == pb.Decision_DECISION_PROCEED {
		claimed := g.newClaim(ctx, calls, request, answer)
		if ctx.Err() != nil {
			claimed.notStarted.Store(true)
			claimed.settle(nil, false)
			claimed.end()
			return admission{}, callerGone()
		}
		return admission{claim: claimed}, nil
	}
	g.guard.leave()
	switch {
	case refused != nil:
		return admission{}, refused
	case answer.GetDecision() == pb.Decision_DECISION_PASS:
		return admission{}, nil
	case answer.GetDecision() == pb.Decision_DECISION_REPLAY && isFinalStatus(int(answer.GetResponse().GetStatus())):
		return admission{replay: answer.GetResponse()}, nil
	}
	return admission{}, g.checkFailed(ctx, request, fmt.Errorf("unusable decision %v", answer.GetDecision()))
}

// check sends the request, and once more if that goes unanswered. The caller's cancellation
// does not interrupt it: only the answer tells whether there is a claim to free.
func (g *gate) check(caller, calls context.Context, request *pb.CheckAndClaimRequest) (*pb.CheckAndClaimResponse, *refusal.Error) {
	ctx, cancel := context.WithTimeout(calls, g.checkTimeout)
	defer cancel()
	who := ownerOf(request)
	hadOrphans := g.guard.orphans.has(who)

	answer, err := g.guard.service.CheckAndClaim(ctx, request)
	if mayHaveClaimed(err) {
		if ctx.Err() == nil && caller.Err() == nil {
			answer, err = g.guard.service.CheckAndClaim(ctx, request)
		}
		if !isVerdict(err) {
			g.freeUnanswered(calls, request)
		}
	}
	if err == nil {
		return answer, nil
	}
	switch refused := refusal.From(err); {
	case refused == nil, refused.Reason == refusal.ClaimLost, refused.Reason == refusal.ClientUnproven, refused.Reason == refusal.CheckFailed:
		return nil, g.checkFailed(caller, request, err)
	case refused.Reason == refusal.DuplicateRequest && (hadOrphans || g.guard.orphans.has(who)):
		// The original may be one that never ran, so "already processed" could be false.
		return nil, refusal.New(refusal.CheckFailed, "an earlier attempt is still being settled")
	default:
		return nil, refused
	}
}

// checkFailed logs the cause and keeps it from the caller.
func (g *gate) checkFailed(ctx context.Context, request *pb.CheckAndClaimRequest, cause error) *refusal.Error {
	g.logger.ErrorContext(ctx, "idempotency check failed", "api", request.GetApi(), "error", cause)
	return refusal.New(refusal.CheckFailed, "")
}

// mayHaveClaimed reports whether a check that failed with err could have been recorded.
func mayHaveClaimed(err error) bool {
	if err == nil {
		return false
	}
	if reason := refusal.ReasonOf(err); reason != 0 {
		return reason == refusal.CheckFailed
	}
	switch status.Code(err) {
	case codes.Unauthenticated, codes.PermissionDenied, codes.Unimplemented, codes.InvalidArgument, codes.ResourceExhausted:
		return false
	}
	return true
}

// isVerdict reports whether the service looked at the call and answered it, so that sending it
// again would change nothing.
func isVerdict(err error) bool {
	switch refusal.ReasonOf(err) {
	case 0:
		return err == nil
	case refusal.CheckFailed, refusal.Overloaded, refusal.StoreFull:
		return false
	}
	return true
}

// serviceContext keeps ctx's values, such as its trace, and drops its cancellation and its
// metadata. An in-process service would otherwise read the caller's credentials as the guard's.
func serviceContext(ctx context.Context) context.Context {
	return metadata.NewOutgoingContext(metadata.NewIncomingContext(context.WithoutCancel(ctx), nil), nil)
}

func callerGone() *refusal.Error {
	return refusal.New(refusal.CheckFailed, "the request was cancelled before it started")
}

func tooLarge(limit int64) *refusal.Error {
	return refusal.New(refusal.RequestTooLarge, fmt.Sprintf("the body is over the limit of %d bytes", limit))
}

type statusError interface {
	error
	GRPCStatus() *status.Status
}

// clientName vets what a client function returned. Its error is always a statusError.
func clientName(name string, err error) (string, error) {
	if err != nil {
		if own, ok := errors.AsType[statusError](err); ok && own.GRPCStatus().Code() != codes.OK {
			return "", own
		}
		return "", refusal.New(refusal.ClientUnproven, "")
	}
	if strings.TrimSpace(name) == "" {
		return "", refusal.New(refusal.PolicyMisconfigured, "the client function returned an empty name")
	}
	return asText(name), nil
}
