package interceptor

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// UnaryClientInterceptor gives each call that a guard would check one key, unless its metadata
// has one, and sends it again with that key after a broken connection or a refusal for which
// IsRetryable holds. Use it only towards guarded services: elsewhere a resend can run twice.
//
// Put it before any other interceptor that retries, so that their attempts share the key.
func UnaryClientInterceptor(opts ...ClientOption) grpc.UnaryClientInterceptor {
	return newCaller(opts).invoke
}

func (c *caller) invoke(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if !ruleFor(method).checked {
		return invoker(ctx, method, req, reply, conn, opts...)
	}
	md, _ := metadata.FromOutgoingContext(ctx)
	key := c.key(md.Get)
	for _, name := range c.keyHeaders {
		if len(md.Get(name)) == 0 {
			ctx = metadata.AppendToOutgoingContext(ctx, name, key)
		}
	}
	if keyed := c.withKeyField(asMessage(req), key); keyed != nil {
		req = keyed
	}
	for attempt := 1; ; attempt++ {
		var header, trailer metadata.MD
		err := invoker(ctx, method, req, reply, conn, append(slices.Clip(opts), grpc.Header(&header), grpc.Trailer(&trailer))...)
		// A handler's own UNAVAILABLE comes with metadata, if only a content type. Sent again, it
		// would be refused as a duplicate, and the failure would read as "already processed".
		lost := status.Code(err) == codes.Unavailable && len(header)+len(trailer) == 0
		if len(header.Get(ReplayedHeader)) > 0 || !c.again(ctx, attempt, lost, err) {
			return err
		}
	}
}

// withKeyField returns a copy of the request with the key filled in, or nil if none is needed.
func (c *caller) withKeyField(request proto.Message, key string) proto.Message {
	if request == nil || c.keyField == "" {
		return nil
	}
	fields := request.ProtoReflect().Descriptor().Fields()
	field := fields.ByName(c.keyField)
	if field == nil {
		field = fields.ByJSONName(string(c.keyField))
	}
	if field == nil || field.Kind() != protoreflect.StringKind || field.IsList() || request.ProtoReflect().Get(field).String() != "" {
		return nil
	}
	keyed := request.ProtoReflect().New()
	proto.Merge(keyed.Interface(), request)
	keyed.Set(field, protoreflect.ValueOfString(key))
	return keyed.Interface()
}
