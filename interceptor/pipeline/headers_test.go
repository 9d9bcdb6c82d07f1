package pipeline_test

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

func TestACheckLosesOnlyTheHeadersThatItsStreamWasToldAreUnread(t *testing.T) {
	whole := &pb.CheckAndClaimRequest{
		Api: "apis/a", Client: "c", Method: "PUT", Path: "/p", Content: &pb.CheckAndClaimRequest_Body{Body: "b"}, AttemptId: "x",
		ProtoJson: true, Window: &pb.Window{Amount: 1}, Key: "k", CheckMethod: true, Reference: "r",
		Headers: map[string]string{"X-Key": "1", "x-KEY": "2", "Tenant": "t", "User-Agent": "u"},
	}
	message := whole.ProtoReflect()
	for i := range message.Descriptor().Fields().Len() {
		if field := message.Descriptor().Fields().Get(i); !message.Has(field) && field.ContainingOneof() == nil {
			t.Fatalf("set %s here, so that narrowing is seen to keep it", field.Name())
		}
	}
	p, ended := startPeer(t), make(chan error, 1)
	check := func() {
		_, err := p.client.CheckAndClaim(t.Context(), whole)
		ended <- err
	}
	wantCall := func(s stream, id uint64, headers map[string]string) *pb.PipelineCall {
		t.Helper()
		call, want := s.next(), proto.CloneOf(whole)
		if want.Headers = headers; call.HeaderSet != id || !proto.Equal(call.GetCheckAndClaim(), want) {
			t.Fatalf("got %v, want the set %d and %v", call, id, want)
		}
		return call
	}

	go check()
	s := await(t, p.streams)
	teaching := echoes(wantCall(s, 0, whole.Headers))
	teaching.Answers[0].HeaderSet = &pb.HeaderSet{Api: "apis/a", Id: 7, Names: []string{"x-key"}}
	s.say(teaching)
	p.wantEnd(ended, codes.OK)

	go check()
	stale := wantCall(s, 7, map[string]string{"X-Key": "1", "x-KEY": "2"})
	s.say(&pb.PipelineResponse{Answers: []*pb.PipelineAnswer{{Id: stale.Id, HeaderSet: &pb.HeaderSet{Api: "apis/a", Id: 9, Names: []string{"tenant"}}}}})
	last := echoes(wantCall(s, 9, map[string]string{"Tenant": "t"}))
	last.Draining = true
	s.say(last)
	p.wantEnd(ended, codes.OK)

	go check()
	s = await(t, p.streams)
	s.say(echoes(wantCall(s, 0, whole.Headers)))
	p.wantEnd(ended, codes.OK)
}
