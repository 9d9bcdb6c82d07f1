package pipeline_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

func TestConcurrentCallsShareMessagesAndAreAnsweredInAnyOrder(t *testing.T) {
	p := startPeer(t)
	var started []<-chan error
	for i := range 1000 {
		started = append(started, p.check(t.Context(), fmt.Sprint("call ", i)))
	}
	s := await(t, p.streams)
	calls, messages := s.take(len(started))
	if messages == len(calls) {
		t.Error("each call came in a message of its own")
	}
	slices.Reverse(calls)
	s.say(echoes(calls...))
	for _, call := range started {
		p.wantEnd(call, codes.OK)
	}
}

func TestCallsThatCannotShareGoAsUnaryCalls(t *testing.T) {
	p, large := startPeer(t), strings.Repeat("x", 33<<10)
	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
	defer cancel()
	withMetadata := metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer another")
	errs := map[string]error{}
	_, errs["no attemptId"] = p.client.CheckAndClaim(ctx, &pb.CheckAndClaimRequest{})
	_, errs["a large request"] = p.client.CheckAndClaim(ctx, &pb.CheckAndClaimRequest{AttemptId: "a", Content: &pb.CheckAndClaimRequest_BodyBytes{BodyBytes: []byte(large)}})
	_, errs["a large response"] = p.client.Complete(ctx, &pb.CompleteRequest{Response: &pb.Response{Content: &pb.Response_Body{Body: large}}})
	_, errs["metadata"] = p.client.Release(withMetadata, &pb.ReleaseRequest{})
	_, errs["a call option"] = p.client.Renew(ctx, &pb.RenewRequest{}, grpc.WaitForReady(true))
	for name, err := range errs {
		if status.Code(err) != codes.Unimplemented || len(p.streams) > 0 {
			t.Errorf("%s: got %v, with %d streams open", name, err, len(p.streams))
		}
	}
}

func TestACallFailsAlone(t *testing.T) {
	p := startPeer(t)
	neighbour := p.check(t.Context(), "neighbour")
	s := await(t, p.streams)
	waiting := s.next()

	p.wantEnd(p.check(t.Context(), "not UTF-8 \xff"), codes.Internal)

	ctx, cancel := context.WithCancel(t.Context())
	cancelled := p.check(ctx, "cancelled")
	late := s.next()
	cancel()
	p.wantEnd(cancelled, codes.Canceled)
	p.wantEnd(p.check(ctx, "never sent"), codes.Canceled)
	s.say(echoes(late, late))

	// An answer that says nothing must not read as success.
	for _, answer := range []*pb.PipelineAnswer{{}, {Result: &pb.PipelineAnswer_Status{}}, {Result: &pb.PipelineAnswer_Status{Status: []byte{0xff}}}} {
		call := p.check(t.Context(), "unreadable")
		answer.Id = s.next().Id
		s.say(&pb.PipelineResponse{Answers: []*pb.PipelineAnswer{answer}})
		p.wantEnd(call, codes.Internal)
	}

	s.say(echoes(waiting))
	p.wantEnd(neighbour, codes.OK)
}

// Sent late, a check could claim a key for a request that has been refused already.
func TestACallThatWasGivenUpIsNotSentLater(t *testing.T) {
	p, serve := startSilentPeer(t)
	giveUp := func() {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(100*time.Millisecond, cancel)
		p.wantEnd(p.check(ctx, "given up"), codes.Canceled)
	}
	giveUp()
	patient := p.check(t.Context(), "patient")
	giveUp()
	serve()

	s := await(t, p.streams)
	calls, _ := s.take(1)
	if len(calls) != 1 || calls[0].GetCheckAndClaim().GetAttemptId() != "patient" {
		t.Fatalf("the server got %v", calls)
	}
	s.say(echoes(calls...))
	p.wantEnd(patient, codes.OK)
}

// wantReplaced shows that new calls take a new stream, and the old one ends after its last answer.
func (p *peer) wantReplaced(old stream, waiting *pb.PipelineCall, call <-chan error) {
	p.t.Helper()
	later := p.check(p.t.Context(), "later")
	fresh := await(p.t, p.streams)
	fresh.say(echoes(fresh.next()))
	p.wantEnd(later, codes.OK)
	old.say(echoes(waiting))
	p.wantEnd(call, codes.OK)
	await(p.t, old.Context().Done())
}

func TestADeadlineTravelsAndItsPassingReplacesTheStream(t *testing.T) {
	p := startPeer(t)
	patient, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	call := p.check(patient, "patient")
	s := await(t, p.streams)
	waiting := s.next()
	if given := time.Duration(waiting.TimeoutMs) * time.Millisecond; given > time.Hour || given < 50*time.Minute {
		t.Errorf("an hour travels as %v", given)
	}
	hurried, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	p.wantEnd(p.check(hurried, "hurried"), codes.DeadlineExceeded)
	p.wantReplaced(s, waiting, call)
}

func TestADrainingStreamTakesNoMoreCalls(t *testing.T) {
	p := startPeer(t)
	slow := p.check(t.Context(), "slow")
	s := await(t, p.streams)
	waiting := s.next()
	quick := p.check(t.Context(), "quick")
	notice := echoes(s.next())
	notice.Draining = true
	s.say(notice)
	p.wantEnd(quick, codes.OK)
	p.wantReplaced(s, waiting, slow)
}

func TestAStreamThatEndsFailsItsCallsAndIsReplaced(t *testing.T) {
	p := startPeer(t)
	for ending, want := range map[error]codes.Code{nil: codes.Unavailable, status.Error(codes.Unauthenticated, "no"): codes.Unauthenticated} {
		first, second := p.check(t.Context(), "first"), p.check(t.Context(), "second")
		s := await(t, p.streams)
		s.take(2)
		s.end <- ending
		p.wantEnd(first, want)
		p.wantEnd(second, want)
	}
}

func TestCloseEndsCallsAndStreams(t *testing.T) {
	p := startPeer(t)
	call := p.check(t.Context(), "waiting")
	s := await(t, p.streams)
	s.next()
	p.client.Close()
	p.wantEnd(call, codes.Canceled)
	p.wantEnd(p.check(t.Context(), "later"), codes.Canceled)
	await(t, s.Context().Done())
}
