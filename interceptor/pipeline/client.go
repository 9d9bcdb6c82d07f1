// Package pipeline is a CheckServiceClient that carries concurrent calls in shared messages.
// Under load it costs a fraction of one unary call each; a lone call is sent at once.
package pipeline

import (
	"context"
	"math"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

const (
	// A larger body would hold up the calls behind it.
	largestSharedBody = 32 << 10
	traceparentHeader = "traceparent"
)

// Client implements CheckServiceClient over PipelineService. Credentials belong in the
// connection's dial options. These calls go as plain unary calls: one with call options,
// outgoing metadata or a large body, and a check with no attempt id.
type Client struct {
	unary    pb.CheckServiceClient
	pipeline pb.PipelineServiceClient

	life    context.Context
	stop    context.CancelFunc
	mu      sync.Mutex
	current *link
	links   sync.WaitGroup
}

// NewClient returns a client on the connection. It opens a stream when first called.
func NewClient(conn grpc.ClientConnInterface) *Client {
	life, stop := context.WithCancel(context.Background())
	return &Client{unary: pb.NewCheckServiceClient(conn), pipeline: pb.NewPipelineServiceClient(conn), life: life, stop: stop}
}

// Close ends the client's streams, and fails the calls on them. It leaves the connection open.
func (c *Client) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.links.Wait()
}

func goesAlone(ctx context.Context, opts []grpc.CallOption, bodyBytes int) bool {
	outgoing, _ := metadata.FromOutgoingContext(ctx)
	return len(opts) > 0 || len(outgoing) > 0 || bodyBytes > largestSharedBody
}

func traceparentOf(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparentHeader]
}

// withTrace lets a unary call continue its trace, as a shared one does.
func withTrace(ctx context.Context) context.Context {
	if parent := traceparentOf(ctx); parent != "" {
		return metadata.AppendToOutgoingContext(ctx, traceparentHeader, parent)
	}
	return ctx
}

// CheckAndClaim implements CheckServiceClient.
func (c *Client) CheckAndClaim(ctx context.Context, in *pb.CheckAndClaimRequest, opts ...grpc.CallOption) (*pb.CheckAndClaimResponse, error) {
	if in.GetAttemptId() == "" || goesAlone(ctx, opts, len(in.GetBody())+len(in.GetBodyBytes())) {
		return c.unary.CheckAndClaim(withTrace(ctx), in, opts...)
	}
	answer, err := c.call(ctx, &pb.PipelineCall{Request: &pb.PipelineCall_CheckAndClaim{CheckAndClaim: in}})
	return answer.GetCheckAndClaim(), err
}

// Complete implements CheckServiceClient.
func (c *Client) Complete(ctx context.Context, in *pb.CompleteRequest, opts ...grpc.CallOption) (*pb.CompleteResponse, error) {
	if goesAlone(ctx, opts, len(in.GetResponse().GetBody())+len(in.GetResponse().GetBodyBytes())) {
		return c.unary.Complete(withTrace(ctx), in, opts...)
	}
	answer, err := c.call(ctx, &pb.PipelineCall{Request: &pb.PipelineCall_Complete{Complete: in}})
	return answer.GetComplete(), err
}

// Release implements CheckServiceClient.
func (c *Client) Release(ctx context.Context, in *pb.ReleaseRequest, opts ...grpc.CallOption) (*pb.ReleaseResponse, error) {
	if goesAlone(ctx, opts, 0) {
		return c.unary.Release(withTrace(ctx), in, opts...)
	}
	answer, err := c.call(ctx, &pb.PipelineCall{Request: &pb.PipelineCall_Release{Release: in}})
	return answer.GetRelease(), err
}

// Renew implements CheckServiceClient.
func (c *Client) Renew(ctx context.Context, in *pb.RenewRequest, opts ...grpc.CallOption) (*pb.RenewResponse, error) {
	if goesAlone(ctx, opts, 0) {
		return c.unary.Renew(withTrace(ctx), in, opts...)
	}
	answer, err := c.call(ctx, &pb.PipelineCall{Request: &pb.PipelineCall_Renew{Renew: in}})
	return answer.GetRenew(), err
}

func (c *Client) call(ctx context.Context, call *pb.PipelineCall) (*pb.PipelineAnswer, error) {
	if err := ctx.Err(); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	if deadline, ok := ctx.Deadline(); ok {
		call.TimeoutMs = uint32(min(max(time.Until(deadline).Milliseconds(), 1), math.MaxUint32))
	}
	call.Traceparent = traceparentOf(ctx)
	on, answered, err := c.enlist(call)
	if err != nil {
		return nil, err
	}
	answer, err := on.exchange(ctx, call, answered)
	if err != nil {
		return nil, err
	}
	if encoded := answer.GetStatus(); encoded != nil || answer.Result == nil {
		failure := &spb.Status{}
		if proto.Unmarshal(encoded, failure) != nil || failure.Code == int32(codes.OK) {
			return nil, status.Error(codes.Internal, "the server's answer is unreadable")
		}
		return nil, status.ErrorProto(failure)
	}
	return answer, nil
}

// enlist gives the call its id on a stream that still takes calls.
func (c *Client) enlist(call *pb.PipelineCall) (*link, <-chan *pb.PipelineAnswer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return nil, nil, status.Error(codes.Canceled, "the client is closed")
	}
	if c.current != nil {
		if answered, ok := c.current.enlist(call); ok {
			return c.current, answered, nil
		}
	}
	fresh := newLink()
	answered, _ := fresh.enlist(call)
	c.current = fresh
	c.links.Go(func() { fresh.run(c.life, c.pipeline) })
	return fresh, answered, nil
}
