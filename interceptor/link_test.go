package interceptor_test

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

var errBroken = status.Error(codes.Unavailable, "connection to 10.1.2.3 broken")

// A fault stands between the guard and one of the service's methods. deliver makes the real call.
type fault func(ctx context.Context, deliver func() error) error

func dropRequest(context.Context, func() error) error { return errBroken }

func dropReply(_ context.Context, deliver func() error) error {
	_ = deliver()
	return errBroken
}

// link is the real service behind a connection that a test can watch and break.
type link struct {
	service pb.CheckServiceClient

	mu     sync.Mutex
	faults map[string]fault
	calls  map[string]int
	checks []*pb.CheckAndClaimRequest
	report *pb.CompleteRequest
}

func newLink() *link {
	return &link{service: onceward.CheckClient(), faults: map[string]fault{}, calls: map[string]int{}}
}

// set installs a fault, or with nil mends the method.
func (l *link) set(method string, f fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults[method] = f
}

func (l *link) once(method string, f fault) {
	l.set(method, func(ctx context.Context, deliver func() error) error {
		l.set(method, nil)
		return f(ctx, deliver)
	})
}

// count returns how many calls of the method have ended.
func (l *link) count(method string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls[method]
}

func (l *link) sent() ([]*pb.CheckAndClaimRequest, *pb.CompleteRequest) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.checks, l.report
}

func across[In, Out any](ctx context.Context, l *link, method string, in *In, call func(context.Context, *In, ...grpc.CallOption) (*Out, error)) (out *Out, err error) {
	l.mu.Lock()
	f := l.faults[method]
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.calls[method]++
	}()
	if f == nil {
		return call(ctx, in)
	}
	if err := f(ctx, func() (err error) { out, err = call(ctx, in); return err }); err != nil {
		return nil, err
	}
	return out, nil
}

func (l *link) CheckAndClaim(ctx context.Context, in *pb.CheckAndClaimRequest, _ ...grpc.CallOption) (*pb.CheckAndClaimResponse, error) {
	l.mu.Lock()
	l.checks = append(l.checks, in)
	l.mu.Unlock()
	return across(ctx, l, "CheckAndClaim", in, l.service.CheckAndClaim)
}

func (l *link) Complete(ctx context.Context, in *pb.CompleteRequest, _ ...grpc.CallOption) (*pb.CompleteResponse, error) {
	l.mu.Lock()
	l.report = in
	l.mu.Unlock()
	return across(ctx, l, "Complete", in, l.service.Complete)
}

func (l *link) Release(ctx context.Context, in *pb.ReleaseRequest, _ ...grpc.CallOption) (*pb.ReleaseResponse, error) {
	return across(ctx, l, "Release", in, l.service.Release)
}

func (l *link) Renew(ctx context.Context, in *pb.RenewRequest, _ ...grpc.CallOption) (*pb.RenewResponse, error) {
	return across(ctx, l, "Renew", in, l.service.Renew)
}
