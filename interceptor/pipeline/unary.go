package pipeline

import (
	"context"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// A larger body would hold up the calls behind it.
const largestSharedBody = 32 << 10

// goesAlone reports whether a call cannot share a stream.
func goesAlone(ctx context.Context, call *pb.PipelineCall) bool {
	outgoing, _ := metadata.FromOutgoingContext(ctx)
	size := bodySize(call.GetCheckAndClaim()) + bodySize(call.GetComplete().GetResponse()) + bodySize(call.GetRelease().GetCheck())
	return len(outgoing) > 0 || size > largestSharedBody
}

func bodySize(message interface {
	GetBody() string
	GetBodyBytes() []byte
}) int {
	return len(message.GetBody()) + len(message.GetBodyBytes())
}

// sendAlone makes a unary call. Like one on a stream, it can outlast its caller, so it takes a
// copy of the request and ends only at the deadline or when it is forgotten.
func (c *connection) sendAlone(caller context.Context, call *pb.PipelineCall, results chan<- result) (pending, error) {
	call = proto.CloneOf(call)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return pending{}, errClosed
	}
	ctx, cancel := withDeadlineOnly(withTrace(caller))
	c.running.Go(func() {
		defer cancel()
		defer context.AfterFunc(c.life, cancel)()
		answer, err := callUnary(ctx, pb.NewCheckServiceClient(c), call)
		results <- result{from: c, answer: answer, err: err}
	})
	return pending{cancel: cancel}, nil
}

func withDeadlineOnly(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(ctx), deadline)
	}
	return context.WithCancel(context.WithoutCancel(ctx))
}

func callUnary(ctx context.Context, checks pb.CheckServiceClient, call *pb.PipelineCall) (*pb.PipelineAnswer, error) {
	switch request := call.Request.(type) {
	case *pb.PipelineCall_CheckAndClaim:
		out, err := checks.CheckAndClaim(ctx, request.CheckAndClaim, unpooled)
		return &pb.PipelineAnswer{Result: &pb.PipelineAnswer_CheckAndClaim{CheckAndClaim: out}}, err
	case *pb.PipelineCall_Complete:
		out, err := checks.Complete(ctx, request.Complete, unpooled)
		return &pb.PipelineAnswer{Result: &pb.PipelineAnswer_Complete{Complete: out}}, err
	case *pb.PipelineCall_Release:
		out, err := checks.Release(ctx, request.Release, unpooled)
		return &pb.PipelineAnswer{Result: &pb.PipelineAnswer_Release{Release: out}}, err
	default:
		out, err := checks.Renew(ctx, call.GetRenew(), unpooled)
		return &pb.PipelineAnswer{Result: &pb.PipelineAnswer_Renew{Renew: out}}, err
	}
}
