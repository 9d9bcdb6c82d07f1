package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unsafe"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/capacity"
	"github.com/onceward/onceward/server/internal/claim"
	"github.com/onceward/onceward/server/internal/identity"
	"github.com/onceward/onceward/server/internal/limits"
	"github.com/onceward/onceward/server/internal/policy"
	"github.com/onceward/onceward/server/internal/response"
	"github.com/onceward/onceward/server/internal/store"
	"github.com/onceward/onceward/server/internal/telemetry"
)

var decisionNames = map[pb.Decision]string{
	pb.Decision_DECISION_PROCEED: "proceed", pb.Decision_DECISION_PASS: "pass", pb.Decision_DECISION_REPLAY: "replay",
}

// plan is what a request comes to before the store is asked.
type plan struct {
	// api is set once it is known to exist.
	api     string
	binding policy.Binding
	request identity.Request
	check   claim.Check
	decoder decoder
	// passes says why the request is not checked, if it is not.
	passes string
	// headerSet is the id of the only headers that were sent, or zero if all were.
	headerSet uint64
}

// errOtherHeaders means that the policy has changed since the client learned what it reads.
var errOtherHeaders = errors.New("the check lacks headers that its policy may read")

func (p *plan) shadow() bool { return p.binding.Policy != nil && p.binding.Policy.Proto.GetShadow() }

// release gives back what the decoded body counted against the limits.
func (p *plan) release() { p.decoder.share.Release() }

// Fingerprint implements claim.Fingerprinter.
func (p *plan) Fingerprint() (identity.Digest, error) {
	return p.binding.Policy.Rule.Fingerprint(&p.request)
}

// CheckAndClaim implements CheckService.
func (s *Service) CheckAndClaim(ctx context.Context, in *pb.CheckAndClaimRequest) (*pb.CheckAndClaimResponse, error) {
	return s.check(ctx, in, new(plan))
}

func (s *Service) check(ctx context.Context, in *pb.CheckAndClaimRequest, p *plan) (*pb.CheckAndClaimResponse, error) {
	observed := s.observe(ctx, callCheck)
	out, err := s.decide(ctx, in, p)
	if errors.Is(err, errOtherHeaders) {
		observed.end(p.api, "resend")
		return nil, err
	}
	outcome := decisionNames[out.GetDecision()]
	if err != nil {
		refused := s.refuse(ctx, err)
		outcome, err = outcomeNames[refused.Reason], refused
		if refused.Reason == refusal.OutcomeUnknown {
			s.cfg.Metrics.Abandoned(p.api, telemetry.Refused)
		}
	} else if out.Recovered {
		s.cfg.Metrics.Abandoned(p.api, telemetry.TakenOver)
	}
	s.cfg.Metrics.Count(p.api, outcome, p.shadow())
	observed.end(p.api, outcome)
	if p.shadow() && out.GetDecision() != pb.Decision_DECISION_PROCEED {
		return &pb.CheckAndClaimResponse{Decision: pb.Decision_DECISION_PASS}, nil
	}
	return out, err
}

func (s *Service) decide(ctx context.Context, in *pb.CheckAndClaimRequest, p *plan) (*pb.CheckAndClaimResponse, error) {
	if err := s.bind(APIID(in.GetApi()), in, p); err != nil || p.passes != "" {
		return passUnless(err)
	}
	if p.headerSet != 0 && p.headerSet != p.binding.Policy.Rule.Headers().ID {
		return nil, errOtherHeaders
	}
	if err := s.cfg.Limits.Enter(limits.Checks); err != nil {
		return nil, err
	}
	defer s.cfg.Limits.Leave(limits.Checks)
	defer p.release()
	if err := s.identify(in, p); err != nil || p.passes != "" {
		return passUnless(err)
	}
	if err := s.cfg.Clock.Err(); err != nil {
		return nil, refusal.New(refusal.CheckFailed, err.Error())
	}
	record, err := s.cfg.Engine.Claim(ctx, &p.check)
	if err != nil {
		return nil, err
	}
	if record.State == claim.Completed {
		kept, err := s.replay(record, p)
		if err != nil {
			return nil, err
		}
		return &pb.CheckAndClaimResponse{Decision: pb.Decision_DECISION_REPLAY, Response: kept}, nil
	}
	return s.grant(record, p), nil
}

func (s *Service) grant(record *claim.Stored, p *plan) *pb.CheckAndClaimResponse {
	out := &pb.CheckAndClaimResponse{
		Decision:        pb.Decision_DECISION_PROCEED,
		ClaimToken:      claim.Token{Key: record.Key, Secret: record.Secret}.String(),
		OperationId:     uuid.UUID(record.OperationID).String(),
		Fence:           record.Fence,
		ExpireTime:      timestamppb.New(s.cfg.Engine.Wall(record.WindowEnd)),
		Recovered:       record.Recovered,
		ReleaseStatuses: record.ReleaseOn.Ranges(),
		Shadow:          p.shadow(),
		Recoverable:     record.RetryAbandoned,
	}
	if record.Replay {
		out.Fingerprint = record.Fingerprint[:]
		out.Hold, out.MaxResponseBytes = durationpb.New(record.Hold.Duration()), int32(s.cfg.MaxResponseBytes)
	}
	return out
}

func passUnless(err error) (*pb.CheckAndClaimResponse, error) {
	if err != nil {
		return nil, err
	}
	return &pb.CheckAndClaimResponse{Decision: pb.Decision_DECISION_PASS}, nil
}

func (s *Service) replay(record *claim.Stored, p *plan) (*pb.Response, error) {
	kept, err := s.cfg.Engine.Response(record)
	if err != nil {
		return nil, err
	}
	if err := response.Replay(kept, p.request.Header(identity.AcceptEncodingHeader)); err != nil {
		return nil, err
	}
	return kept, s.cfg.Limits.AdmitReplay(proto.Size(kept))
}

// bind finds the policy, and whether the request is one that is checked.
func (s *Service) bind(api string, in *pb.CheckAndClaimRequest, p *plan) (err error) {
	if p.binding, err = s.cfg.Catalog.Lookup(api); err != nil {
		return err
	}
	p.api = api
	p.request.Method = strings.ToUpper(strings.TrimSpace(in.GetMethod()))
	if p.request.Method == "" && in.GetKey() != "" {
		p.request.Method = "POST"
	}
	switch method := p.request.Method; {
	case method == "" || strings.ContainsFunc(method, func(r rune) bool { return (r < 'A' || r > 'Z') && r != '-' && r != '_' }):
		// Passing would let a slip, such as a gRPC method's name here, switch protection off.
		return refusal.New(refusal.RequestInvalid, "method must be the request's HTTP method, such as POST")
	case method != "POST" && method != "PATCH" && (!in.GetCheckMethod() || method != "PUT" && method != "DELETE"):
		p.passes = "Only POST and PATCH are checked."
	case p.binding.Policy == nil:
		p.passes = "Neither the API nor its group has a policy."
	}
	return nil
}

// identify reads the request under its policy. The plan must be released afterwards.
func (s *Service) identify(in *pb.CheckAndClaimRequest, p *plan) (err error) {
	compiled := p.binding.Policy
	p.decoder, p.request.Decoder = decoder{s.decoding, s.cfg.Limits.Share(limits.Decoded)}, &p.decoder
	if strings.TrimSpace(in.GetClient()) == "" {
		return refusal.New(refusal.PolicyMisconfigured, "client is empty; it must name the authenticated caller")
	}
	if reference := in.GetReference(); len(reference) > interceptor.MaxReferenceBytes || strings.ContainsFunc(reference, unicode.IsControl) {
		return refusal.New(refusal.RequestInvalid, fmt.Sprintf("reference must be one line of at most %d bytes", interceptor.MaxReferenceBytes))
	}
	window := compiled.Window
	if in.Window != nil {
		if window, err = policy.WindowDuration(in.Window); err != nil {
			return refusal.New(refusal.PolicyMisconfigured, "the call's own window is unusable: "+plainMessage(err))
		}
	}
	p.request.Path, p.request.Headers, p.request.Body = in.GetPath(), in.GetHeaders(), in.GetBodyBytes()
	p.request.Key, p.request.ProtoJSON, p.request.MaxBody = in.GetKey(), in.GetProtoJson(), s.cfg.MaxBodyBytes
	if text := in.GetBody(); text != "" {
		p.request.Body = unsafe.Slice(unsafe.StringData(text), len(text)) // only ever read
	}
	if len(p.request.Body) > s.cfg.MaxBodyBytes {
		return refusal.New(refusal.RequestTooLarge, fmt.Sprintf("the body is over the limit of %d bytes", s.cfg.MaxBodyBytes))
	}
	id, err := compiled.Rule.Identify(p.api, in.GetClient(), &p.request)
	if errors.Is(err, identity.ErrAbsent) {
		p.passes = "The request has no identifier, and the policy makes it optional."
		return nil
	}
	p.check = claim.Check{
		Key:        store.Key{API: p.api, ID: id},
		Rules:      rulesOf(compiled),
		Window:     claim.Millis(window.Milliseconds()),
		Attempt:    claim.AttemptOf(in.GetAttemptId()),
		Client:     capacity.ClientOf(in.GetClient()),
		Reference:  in.GetReference(),
		Request:    p,
		MaxRecords: p.binding.MaxRecords,
		NeverWait:  p.shadow(),
	}
	return err
}

func rulesOf(compiled *policy.Compiled) claim.Rules {
	p := compiled.Proto
	return claim.Rules{
		Replay:         p.Mode == pb.Mode_MODE_REPLAY,
		RetryAbandoned: p.OnAbandoned == pb.OnAbandoned_ON_ABANDONED_RETRY,
		Mismatch422:    p.MismatchStatus == 422,
		Hold:           claim.Millis(p.Hold.AsDuration().Milliseconds()),
		Wait:           claim.Millis(p.Wait.AsDuration().Milliseconds()),
		ReleaseOn:      claim.StatusesOf(compiled.ReleaseOn),
	}
}
