package interceptor_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor"
)

// instantService grants every claim at no cost, which leaves the middleware's own.
type instantService struct {
	pb.CheckServiceClient
	grant *pb.CheckAndClaimResponse
}

func (s instantService) CheckAndClaim(context.Context, *pb.CheckAndClaimRequest, ...grpc.CallOption) (*pb.CheckAndClaimResponse, error) {
	return s.grant, nil
}

func (instantService) Complete(context.Context, *pb.CompleteRequest, ...grpc.CallOption) (*pb.CompleteResponse, error) {
	return nil, nil
}

func BenchmarkMiddlewareOverhead(b *testing.B) {
	for mode, hold := range map[string]*durationpb.Duration{"reject": nil, "replay": durationpb.New(time.Minute)} {
		b.Run(mode, func(b *testing.B) {
			grant := &pb.CheckAndClaimResponse{Decision: pb.Decision_DECISION_PROCEED, Hold: hold, MaxResponseBytes: 1 << 10}
			once := interceptor.NewGuard(instantService{grant: grant}).Middleware("orders", func(*http.Request) (string, error) { return "alice", nil })
			handler := once(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				write(w, `{"id":7}`)
			}))
			request := keyed.request("")
			b.ReportAllocs()
			for b.Loop() {
				request.Body = must(request.GetBody())
				handler.ServeHTTP(httptest.NewRecorder(), request)
			}
		})
	}
}
