package check

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/deadlines"
	"github.com/onceward/onceward/interceptor/pipeline/frame"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/access"
	"github.com/onceward/onceward/server/internal/claim"
	"github.com/onceward/onceward/server/internal/limits"
	"github.com/onceward/onceward/server/internal/store"
)

const (
	// A stream with this many calls unanswered is not read until some are.
	maxCallsPerStream = 2048
	// Workers are kept because growing a new goroutine's stack costs as much as a check.
	maxIdleWorkers = 256
)

// Pipeline implements PipelineService by passing each call to the Service.
type Pipeline struct {
	pb.UnimplementedPipelineServiceServer
	checks   *Service
	draining <-chan struct{}
}

// NewPipeline returns the service. When draining is closed, clients are asked to move on.
func NewPipeline(checks *Service, draining <-chan struct{}) *Pipeline {
	return &Pipeline{checks: checks, draining: draining}
}

// Pipeline implements PipelineService.
func (p *Pipeline) Pipeline(stream pb.PipelineService_PipelineServer) error {
	answers := make(chan frame.Part, maxCallsPerStream)
	unanswered := make(chan struct{}, maxCallsPerStream)
	// One for each answer in the queue, in nearly the same order.
	shares := make(chan limits.Share, maxCallsPerStream)
	received := make(chan error, 1)
	go func() { received <- p.receive(stream, answers, shares, unanswered) }()

	var ended error
	for draining := p.draining; received != nil || len(answers) > 0; {
		message := &pb.PipelineResponse{}
		select {
		case ended = <-received:
			received = nil
			continue
		case <-draining:
			draining, message.Draining = nil, true
		case first := <-answers:
			for range frame.Fill(message, first, answers) {
				share := <-shares
				share.Release()
				<-unanswered
			}
		}
		_ = stream.Send(message) // if the client has gone, receive ends too
	}
	if errors.Is(ended, io.EOF) {
		return nil
	}
	return ended
}

type job struct {
	caller *access.Caller
	call   *pb.PipelineCall
}

// receive returns once the stream has ended and every call has its answer.
func (p *Pipeline) receive(stream pb.PipelineService_PipelineServer, answers chan<- frame.Part, shares chan<- limits.Share, unanswered chan<- struct{}) error {
	// A call with no trace of its own starts one. Under the stream's span, every call of half a
	// minute would share one trace and one sampling decision.
	ctx := trace.ContextWithSpanContext(stream.Context(), trace.SpanContext{})
	bounds := deadlines.New(ctx)
	handOver := make(chan job)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer close(handOver)
	for kept := 0; ; {
		calls, err := stream.Recv()
		if err != nil {
			return err
		}
		caller := access.CallerOf(stream.Context()) // its token may have changed
		for _, call := range calls.Calls {
			next := job{caller, call}
			unanswered <- struct{}{}
			select {
			case handOver <- next:
				continue
			default:
				kept++
			}
			stays := kept <= maxIdleWorkers
			workers.Go(func() {
				for ; next.call != nil; next = <-handOver {
					part, share := p.answer(ctx, bounds, next.caller, next.call)
					shares <- share
					if answers <- part; !stays {
						return
					}
				}
			})
		}
	}
}

func (p *Pipeline) answer(ctx context.Context, bounds *deadlines.Shared, caller *access.Caller, call *pb.PipelineCall) (frame.Part, limits.Share) {
	if call.TimeoutMs > 0 {
		// A step early, since a waiting duplicate must be answered before its caller leaves.
		timeout := time.Duration(call.TimeoutMs) * time.Millisecond
		if timeout > time.Second {
			timeout -= deadlines.Step
		}
		var release func()
		ctx, release = bounds.Bound(ctx, timeout)
		defer release()
	}
	if call.Traceparent != "" {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": call.Traceparent})
	}
	answer := &pb.PipelineAnswer{Id: call.Id}
	var part frame.Part
	err := p.dispatch(ctx, caller, call, answer)
	if err == nil {
		part, err = frame.Encode(answer)
	}
	if err != nil {
		// A status of ours always encodes.
		encoded, _ := proto.Marshal(status.Convert(err).Proto())
		answer.Result = &pb.PipelineAnswer_Status{Status: encoded}
		part, _ = frame.Encode(answer)
	}
	return part, p.checks.cfg.Limits.Answer(proto.Size(answer.GetCheckAndClaim().GetResponse()))
}

func (p *Pipeline) dispatch(ctx context.Context, caller *access.Caller, call *pb.PipelineCall, answer *pb.PipelineAnswer) (err error) {
	// The stream's interceptor cannot catch a worker's panic, which would end the process.
	defer RecoverInto(&err, p.checks.cfg.Logger, pb.PipelineService_Pipeline_FullMethodName)
	// The call outlasts the share of its message.
	share := p.checks.cfg.Limits.Share(limits.Settlements)
	if call.GetCheckAndClaim() != nil {
		share = p.checks.cfg.Limits.Share(limits.Checks)
	}
	if err := share.Grow(decodedSize(call)); err != nil {
		return err
	}
	defer share.Release()
	switch request := call.Request.(type) {
	case *pb.PipelineCall_CheckAndClaim:
		return p.check(ctx, caller, request.CheckAndClaim, call.HeaderSet, answer)
	case *pb.PipelineCall_Complete:
		out, err := permitted(ctx, caller, request.Complete, p.checks.Complete)
		answer.Result = &pb.PipelineAnswer_Complete{Complete: out}
		return err
	case *pb.PipelineCall_Release:
		out, err := permitted(ctx, caller, request.Release, p.checks.Release)
		answer.Result = &pb.PipelineAnswer_Release{Release: out}
		return err
	case *pb.PipelineCall_Renew:
		out, err := permitted(ctx, caller, request.Renew, p.checks.Renew)
		answer.Result = &pb.PipelineAnswer_Renew{Renew: out}
		return err
	default:
		return p.probe(ctx)
	}
}

// check also tells the client which headers it need send, unless it knows.
func (p *Pipeline) check(ctx context.Context, caller *access.Caller, in *pb.CheckAndClaimRequest, headerSet uint64, answer *pb.PipelineAnswer) error {
	if in.GetAttemptId() == "" {
		return refusal.New(refusal.RequestInvalid, "a pipelined check needs an attemptId")
	}
	planned := &plan{headerSet: headerSet}
	out, err := permitted(ctx, caller, in, func(ctx context.Context, in *pb.CheckAndClaimRequest) (*pb.CheckAndClaimResponse, error) {
		return p.checks.check(ctx, in, planned)
	})
	if bound := planned.binding.Policy; bound != nil && bound.Rule.Headers().ID != headerSet {
		read := bound.Rule.Headers()
		answer.HeaderSet = &pb.HeaderSet{Api: in.Api, Id: read.ID, Names: read.Names}
	}
	if errors.Is(err, errOtherHeaders) {
		return nil
	}
	answer.Result = &pb.PipelineAnswer_CheckAndClaim{CheckAndClaim: out}
	return err
}

// decodedSize measures the headers' map by hand, which protobuf does by reflection.
func decodedSize(call *pb.PipelineCall) int {
	check := call.GetCheckAndClaim()
	if check == nil {
		elements := len(call.GetComplete().GetResponse().GetHeaders()) + len(call.GetRelease().GetCheck().GetHeaders())
		return proto.Size(call) + elements*limits.ElementBytes
	}
	size := len(call.Traceparent) + len(check.GetBodyBytes()) + proto.Size(check.Window)
	size += len(call.ProtoReflect().GetUnknown()) + len(check.ProtoReflect().GetUnknown())
	for _, text := range [...]string{check.Api, check.Client, check.Method, check.Path, check.GetBody(), check.AttemptId, check.Key, check.Reference} {
		size += len(text)
	}
	for name, value := range check.Headers {
		size += len(name) + len(value) + limits.ElementBytes
	}
	return size
}

// probe shows that this replica reaches its store just now. It lets a client tell a call that
// is stuck from a duplicate that waits for its original.
func (p *Pipeline) probe(ctx context.Context) error {
	if !p.checks.cfg.Catalog.Current() || p.checks.cfg.Clock.Err() != nil {
		return refusal.New(refusal.CheckFailed, "this replica refuses checks")
	}
	// No API has this id, so there is never such a record.
	if _, err := p.checks.cfg.Engine.Get(ctx, store.Key{API: "-"}); err != nil && !errors.Is(err, claim.ErrNoRecord) {
		return refusal.New(refusal.CheckFailed, "the store did not answer")
	}
	return nil
}

// Request is a call of CheckService.
type Request interface{ GetApi() string }

func permitted[In Request, Out proto.Message](ctx context.Context, caller *access.Caller, in In, method func(context.Context, In) (Out, error)) (out Out, err error) {
	if err := caller.MayCheck(APIID(in.GetApi())); err != nil {
		return out, err
	}
	return method(ctx, in)
}
