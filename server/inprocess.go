package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// CheckClient returns a client that calls the service directly, with no socket and no token.
func (s *Server) CheckClient() pb.CheckServiceClient { return directClient{s.checks} }

type directClient struct{ service pb.CheckServiceServer }

func (c directClient) CheckAndClaim(ctx context.Context, in *pb.CheckAndClaimRequest, _ ...grpc.CallOption) (*pb.CheckAndClaimResponse, error) {
	return c.service.CheckAndClaim(ctx, in)
}

func (c directClient) Complete(ctx context.Context, in *pb.CompleteRequest, _ ...grpc.CallOption) (*pb.CompleteResponse, error) {
	return c.service.Complete(ctx, in)
}

func (c directClient) Release(ctx context.Context, in *pb.ReleaseRequest, _ ...grpc.CallOption) (*pb.ReleaseResponse, error) {
	return c.service.Release(ctx, in)
}

func (c directClient) Renew(ctx context.Context, in *pb.RenewRequest, _ ...grpc.CallOption) (*pb.RenewResponse, error) {
	return c.service.Renew(ctx, in)
}

// gatewayConn carries the gateway's calls through the gRPC interceptor, with no second hop.
type gatewayConn struct {
	intercept grpc.UnaryServerInterceptor
	methods   map[string]gatewayMethod
}

type gatewayMethod struct {
	service any
	handler grpc.MethodHandler
}

func (c *gatewayConn) RegisterService(description *grpc.ServiceDesc, service any) {
	for _, method := range description.Methods {
		c.methods["/"+description.ServiceName+"/"+method.MethodName] = gatewayMethod{service, method.Handler}
	}
}

func (c *gatewayConn) Invoke(ctx context.Context, name string, in, out any, _ ...grpc.CallOption) error {
	method := c.methods[name]
	sent, _ := metadata.FromOutgoingContext(ctx)
	answer, err := method.handler(method.service, metadata.NewIncomingContext(ctx, sent), func(decoded any) error {
		proto.Merge(decoded.(proto.Message), in.(proto.Message))
		return nil
	}, c.intercept)
	if err == nil {
		proto.Merge(out.(proto.Message), answer.(proto.Message))
	}
	return err
}

func (c *gatewayConn) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, status.Error(codes.Unimplemented, "streams have no REST form")
}
