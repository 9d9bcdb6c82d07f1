package testkit

import (
	"strings"
	"testing"

	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

// ShopPolicies is a policy file. The API orders rejects duplicates, and payments replays.
const ShopPolicies = `policies:
  orders: {displayName: Orders, tags: [shop]}
  payments: {displayName: Payments, mode: replay}
apiGroups:
  shop: {policy: orders}
apis:
  orders: {group: shop}
  payments: {policy: payments}
`

// Charge is a request of alice's, with the key in the default header of both modes.
func Charge(api, key string) *pb.CheckAndClaimRequest {
	return &pb.CheckAndClaimRequest{
		Api: "apis/" + api, Client: "alice", Method: "POST", Path: "/charges",
		Headers: map[string]string{"Idempotency-Key": key, "X-Idempotency-Key": key},
		Content: &pb.CheckAndClaimRequest_Body{Body: `{"amount":5}`},
	}
}

// Outcome checks a Charge. It returns PROCEED, REPLAY and the body, a refusal's reason, or a gRPC code.
func Outcome(t testing.TB, checks pb.CheckServiceClient, api, key string) string {
	answer, err := checks.CheckAndClaim(t.Context(), Charge(api, key))
	if refused := refusal.From(err); refused != nil {
		return refused.Reason.String()
	} else if err != nil {
		return status.Code(err).String()
	}
	return strings.TrimSpace(strings.TrimPrefix(answer.Decision.String(), "DECISION_") + " " + answer.Response.GetBody())
}

// WantOutcome fails the test unless a Charge has this Outcome.
func WantOutcome(t testing.TB, checks pb.CheckServiceClient, api, key, want string) {
	t.Helper()
	if got := Outcome(t, checks, api, key); got != want {
		t.Errorf("key %s on %s: got %s, want %s", key, api, got, want)
	}
}

// Pay claims a Charge on payments, and completes it with the body.
func Pay(t testing.TB, checks pb.CheckServiceClient, key, body string) {
	t.Helper()
	claim, err := checks.CheckAndClaim(t.Context(), Charge("payments", key))
	if err == nil {
		_, err = checks.Complete(t.Context(), &pb.CompleteRequest{
			Api: "apis/payments", ClaimToken: claim.ClaimToken, Response: &pb.Response{Status: 201, Content: &pb.Response_Body{Body: body}},
		})
	}
	if err != nil {
		t.Fatalf("pay with the key %s: %v", key, err)
	}
}
