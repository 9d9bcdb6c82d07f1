// Package pipeline connects to Onceward. Its client fails over between replicas, and carries
// concurrent calls in shared messages, which under load costs a fraction of a unary call each.
package pipeline

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

const traceparentHeader = "traceparent"

// Client implements CheckServiceClient over PipelineService. Credentials belong in the dial
// options. A call with call options, and a check with no attempt id, is a plain unary call and
// is never resent.
//
// It is also a connection for the other services, as in pb.NewRecordServiceClient(client).
type Client struct {
	grpc.ClientConnInterface
	transport transport
	unary     pb.CheckServiceClient
}

// transport is one connection, or the pool that Dial makes.
type transport interface {
	grpc.ClientConnInterface
	exchange(ctx context.Context, call *pb.PipelineCall) (*pb.PipelineAnswer, error)
	close()
}

func newClient(over transport) *Client {
	return &Client{ClientConnInterface: over, transport: over, unary: pb.NewCheckServiceClient(over)}
}

// NewClient returns a client on a connection of your own. Unlike Dial's, it resends nothing.
func NewClient(conn grpc.ClientConnInterface) *Client { return newClient(newConnection(conn)) }

// Close fails the calls in flight, and closes the connections that Dial opened. It leaves open
// one that was given to NewClient.
func (c *Client) Close() { c.transport.close() }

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
	if in.GetAttemptId() == "" || len(opts) > 0 {
		return c.unary.CheckAndClaim(withTrace(ctx), in, opts...)
	}
	for {
		answer, err := c.transport.exchange(ctx, &pb.PipelineCall{Request: &pb.PipelineCall_CheckAndClaim{CheckAndClaim: in}})
		if !errors.Is(err, errOtherHeaders) {
			return answer.GetCheckAndClaim(), err
		}
	}
}

// Complete implements CheckServiceClient.
func (c *Client) Complete(ctx context.Context, in *pb.CompleteRequest, opts ...grpc.CallOption) (*pb.CompleteResponse, error) {
	if len(opts) > 0 {
		return c.unary.Complete(withTrace(ctx), in, opts...)
	}
	answer, err := c.transport.exchange(ctx, &pb.PipelineCall{Request: &pb.PipelineCall_Complete{Complete: in}})
	return answer.GetComplete(), err
}

// Release implements CheckServiceClient.
func (c *Client) Release(ctx context.Context, in *pb.ReleaseRequest, opts ...grpc.CallOption) (*pb.ReleaseResponse, error) {
	if len(opts) > 0 {
		return c.unary.Release(withTrace(ctx), in, opts...)
	}
	answer, err := c.transport.exchange(ctx, &pb.PipelineCall{Request: &pb.PipelineCall_Release{Release: in}})
	return answer.GetRelease(), err
}

// Renew implements CheckServiceClient.
func (c *Client) Renew(ctx context.Context, in *pb.RenewRequest, opts ...grpc.CallOption) (*pb.RenewResponse, error) {
	if len(opts) > 0 {
		return c.unary.Renew(withTrace(ctx), in, opts...)
	}
	answer, err := c.transport.exchange(ctx, &pb.PipelineCall{Request: &pb.PipelineCall_Renew{Renew: in}})
	return answer.GetRenew(), err
}
