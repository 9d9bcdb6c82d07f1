package interceptor

import (
	"context"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

// UnaryServerInterceptor guards a gRPC server's methods under the API with this id. Put it last
// in the chain, after authentication and rate limits.
//
// client returns the caller's stable, authenticated name, never its token. An error from it
// refuses the call with CLIENT_UNPROVEN, unless it is a refusal or a gRPC status.
//
// A call that a gateway with GatewayOptions transcoded is checked if it was a POST or PATCH. A
// native call follows the method's (idempotency.v1.idempotent) option, then its google.api.http
// bindings, then its idempotency_level, and is otherwise checked. Health and reflection pass.
func (g *Guard) UnaryServerInterceptor(api string, client func(context.Context) (string, error), opts ...Option) grpc.UnaryServerInterceptor {
	if client == nil {
		panic("interceptor: UnaryServerInterceptor needs a function that names the client")
	}
	return (&unaryServer{gate: g.newGate(opts), api: apiName(api), client: client}).intercept
}

type unaryServer struct {
	*gate
	api    string
	client func(context.Context) (string, error)
}

func (u *unaryServer) intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	rule := ruleFor(info.FullMethod)
	if !u.needsCheck(ctx, info.FullMethod, rule) {
		return handler(ctx, req)
	}
	request, err := u.describe(ctx, asMessage(req), info.FullMethod, rule)
	if err != nil {
		rollBack(ctx)
		return nil, err
	}
	verdict, refused := u.admit(ctx, request)
	switch {
	case refused != nil:
		rollBack(ctx)
		return nil, refused
	case verdict.replay != nil:
		rollBack(ctx)
		return replayCall(ctx, verdict.replay, rule.output)
	case verdict.claim != nil:
		return runClaimed(ctx, verdict.claim, req, handler)
	}
	return handler(ctx, req)
}

// describe gives a call the same method, path and body however it arrived, so that REST and
// gRPC are duplicates of each other and no metadata can move it to another operation.
func (u *unaryServer) describe(ctx context.Context, message proto.Message, fullMethod string, rule *methodRule) (*pb.CheckAndClaimRequest, error) {
	client, err := clientName(u.client(ctx))
	if err != nil {
		return nil, err
	}
	if message == nil {
		return nil, refusal.New(refusal.PolicyMisconfigured, "the request is not a protobuf message")
	}
	payload, err := payloadOf(message)
	if err != nil {
		return nil, refusal.New(refusal.RequestInvalid, "the message has no proto JSON form")
	}
	if int64(len(payload)) > u.maxBodyBytes {
		return nil, tooLarge(u.maxBodyBytes)
	}
	api := u.api
	if own := rule.mark.GetApi(); own != "" {
		api = apiName(own)
	}
	return &pb.CheckAndClaimRequest{
		Api: api, Client: client, Method: http.MethodPost, Path: fullMethod, Headers: u.callHeaders(ctx),
		Content: &pb.CheckAndClaimRequest_BodyBytes{BodyBytes: payload}, ProtoJson: true, Window: rule.mark.GetWindow(),
	}, nil
}

func runClaimed(caller context.Context, c *claim, req any, handler grpc.UnaryHandler) (any, error) {
	defer c.end()
	if !c.replays() {
		reply, err := handler(c, req)
		c.settle(&pb.Response{Status: c.statusOf(err)}, false)
		return reply, err
	}
	stream := &streamRecorder{caller: caller, stream: grpc.ServerTransportStreamFromContext(caller)}
	reply, err := handler(grpc.NewContextWithServerTransportStream(c, stream), req)
	c.settle(c.storedCall(asMessage(reply), err, stream))
	return reply, err
}

// asMessage accepts both generations of generated code, as gRPC's codec does.
func asMessage(value any) proto.Message {
	switch message := value.(type) {
	case proto.Message:
		return message
	case protoadapt.MessageV1:
		return protoadapt.MessageV2Of(message)
	}
	return nil
}
