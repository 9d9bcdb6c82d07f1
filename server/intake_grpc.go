package server

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // the compression that clients may ask for
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/access"
)

// maxOpenStreams bounds each streaming method, over all connections.
const maxOpenStreams = 4096

// wireStream is what grpc-go's ServerTransportStream also does. Its own receive buffers a
// whole message before any hook hears of it, so messages are read from here instead, length
// first. grpc-go does not promise these methods: every gRPC test fails if they go.
type wireStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
	WriteStatus(*status.Status) error
}

// boundedServer registers services so that their messages come through the intake.
type boundedServer struct {
	*grpc.Server
	intake *intake
	tokens access.Tokens
}

func (b boundedServer) RegisterService(given *grpc.ServiceDesc, service any) {
	receiptFor := func(method string) receipt {
		blank := b.intake.receiptFor(method)
		if given.ServiceName == healthpb.Health_ServiceDesc.ServiceName {
			blank.limit = smallCallBytes // it takes no token
		}
		return blank
	}
	bounded := *given
	bounded.Methods, bounded.Streams = slices.Clone(given.Methods), slices.Clone(given.Streams)
	for i, method := range given.Methods {
		bounded.Methods[i].Handler = b.unary(receiptFor(method.MethodName), method.Handler)
	}
	for i, stream := range given.Streams {
		bounded.Streams[i].Handler = b.streaming(receiptFor(stream.StreamName), stream.Handler)
	}
	b.Server.RegisterService(&bounded, service)
}

func (b boundedServer) receiver(ctx context.Context, blank receipt) *receiver {
	return &receiver{receipt: blank, ctx: ctx, wire: grpc.ServerTransportStreamFromContext(ctx).(wireStream), tokens: b.tokens}
}

func (b boundedServer) unary(blank receipt, handler grpc.MethodHandler) grpc.MethodHandler {
	return func(service any, ctx context.Context, _ func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		r := b.receiver(ctx, blank)
		defer r.release()
		return handler(service, ctx, r.receiveOnly, intercept)
	}
}

func (b boundedServer) streaming(blank receipt, handler grpc.StreamHandler) grpc.StreamHandler {
	var open atomic.Int32
	return func(service any, stream grpc.ServerStream) error {
		defer open.Add(-1)
		if open.Add(1) > maxOpenStreams {
			return refusal.New(refusal.Overloaded, "too many streams are open")
		}
		r := b.receiver(stream.Context(), blank)
		defer r.release()
		return handler(service, &boundedStream{stream, r})
	}
}

type boundedStream struct {
	grpc.ServerStream
	receiver *receiver
}

// RecvMsg may wait any time for a message to begin.
func (s *boundedStream) RecvMsg(into any) error {
	r := s.receiver
	r.release()
	if err := r.wire.ReadMessageHeader(r.header[:]); err != nil {
		return err
	}
	r.begin(s)
	return r.arrived(r.decode(into.(proto.Message)))
}

// interrupt gives no refusal: earlier calls on the stream lose their answers with it, and a
// refusal would tell their senders that nothing was claimed.
func (s *boundedStream) interrupt(why *refusal.Error) {
	_ = s.receiver.wire.WriteStatus(status.New(codes.Unavailable, why.Cause))
}

// receiver reads one call's messages.
type receiver struct {
	receipt
	ctx    context.Context
	wire   wireStream
	tokens access.Tokens
	// header is a flag for compression, and the length.
	header [5]byte
}

func (r *receiver) interrupt(why *refusal.Error) { _ = r.wire.WriteStatus(why.GRPCStatus()) }

func (r *receiver) Read(into []byte) (int, error) {
	data, err := r.wire.Read(len(into))
	defer data.Free()
	return data.CopyTo(into), err
}

func (r *receiver) receiveOnly(into any) error {
	r.begin(r)
	err := r.wire.ReadMessageHeader(r.header[:])
	if err == nil {
		err = r.decode(into.(proto.Message))
	} else if errors.Is(err, io.EOF) {
		err = errIncomplete
	}
	return r.arrived(err)
}

func (r *receiver) decode(into proto.Message) error {
	compressed, length := r.header[0] != 0, int64(binary.BigEndian.Uint32(r.header[1:]))
	if compressed || length > smallCallBytes {
		// The interceptor asks again. Asking first keeps a stranger from taking a share.
		if _, err := r.tokens.Authenticate(r.ctx); err != nil {
			return err
		}
	}
	message, err := r.read(r, length)
	if err == nil && compressed {
		message, err = r.decompress(message)
	}
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(message, into); err != nil {
		return refusal.New(refusal.RequestInvalid, err.Error())
	}
	return nil
}

func (r *receiver) decompress(message []byte) ([]byte, error) {
	compressor := encoding.GetCompressor(r.wire.RecvCompress())
	if compressor == nil {
		return nil, refusal.New(refusal.RequestInvalid, "the message is compressed, and grpc-encoding does not say how")
	}
	plain, err := compressor.Decompress(bytes.NewReader(message))
	if err != nil {
		return nil, errIncomplete
	}
	return r.read(plain, -1)
}
