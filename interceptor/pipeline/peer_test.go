package pipeline_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/pipeline"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// peer is a server whose streams the test drives by hand. It refuses unary calls as unimplemented.
type peer struct {
	pb.UnimplementedPipelineServiceServer
	t       *testing.T
	client  *pipeline.Client
	streams chan stream
}

type stream struct {
	pb.PipelineService_PipelineServer
	t   *testing.T
	end chan error
}

func (p *peer) Pipeline(opened pb.PipelineService_PipelineServer) error {
	s := stream{opened, p.t, make(chan error)}
	p.streams <- s
	select {
	case err := <-s.end:
		return err
	case <-opened.Context().Done():
		return nil
	}
}

func startPeer(t *testing.T) *peer {
	p, serve := startSilentPeer(t)
	serve()
	return p
}

// startSilentPeer listens, and answers no handshake until serve is called.
func startSilentPeer(t *testing.T) (p *peer, serve func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p, server := &peer{t: t, streams: make(chan stream, 16)}, grpc.NewServer()
	pb.RegisterPipelineServiceServer(server, p)
	var serving sync.WaitGroup
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	p.client = pipeline.NewClient(conn)
	t.Cleanup(func() {
		p.client.Close()
		_ = conn.Close()
		server.Stop()
		serving.Wait()
	})
	return p, func() { serving.Go(func() { _ = server.Serve(listener) }) }
}

func await[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(40 * time.Second):
		t.Fatal("gave up waiting")
	}
	return value
}

// check starts a call. It ends well only if its answer echoes the name.
func (p *peer) check(ctx context.Context, name string) <-chan error {
	ended := make(chan error, 1)
	go func() {
		out, err := p.client.CheckAndClaim(ctx, &pb.CheckAndClaimRequest{AttemptId: name})
		if err == nil && out.GetClaimToken() != name {
			err = status.Errorf(codes.DataLoss, "%s got the answer %v", name, out)
		}
		ended <- err
	}()
	return ended
}

func (p *peer) wantEnd(call <-chan error, want codes.Code) {
	p.t.Helper()
	if err := await(p.t, call); status.Code(err) != want {
		p.t.Fatalf("got %v, want %v", err, want)
	}
}

// take reads this many calls, and says how many messages they came in.
func (s stream) take(count int) (calls []*pb.PipelineCall, messages int) {
	s.t.Helper()
	for ; len(calls) < count; messages++ {
		message, err := s.Recv()
		if err != nil {
			s.t.Fatal(err)
		}
		calls = append(calls, message.Calls...)
	}
	return calls, messages
}

func (s stream) next() *pb.PipelineCall {
	s.t.Helper()
	calls, _ := s.take(1)
	return calls[0]
}

func (s stream) say(message *pb.PipelineResponse) {
	s.t.Helper()
	if err := s.Send(message); err != nil {
		s.t.Fatal(err)
	}
}

func echoes(calls ...*pb.PipelineCall) *pb.PipelineResponse {
	message := &pb.PipelineResponse{}
	for _, call := range calls {
		echo := &pb.CheckAndClaimResponse{ClaimToken: call.GetCheckAndClaim().GetAttemptId()}
		message.Answers = append(message.Answers, &pb.PipelineAnswer{Id: call.Id, Result: &pb.PipelineAnswer_CheckAndClaim{CheckAndClaim: echo}})
	}
	return message
}
