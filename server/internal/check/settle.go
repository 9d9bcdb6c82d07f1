package check

import (
	"context"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/claim"
	"github.com/onceward/onceward/server/internal/limits"
	"github.com/onceward/onceward/server/internal/resourceid"
	"github.com/onceward/onceward/server/internal/response"
	"github.com/onceward/onceward/server/internal/telemetry"
)

// settle observes a settlement, and keeps it within the limits.
func (s *Service) settle(ctx context.Context, call string, apply func() (*claim.Stored, error)) (*claim.Stored, error) {
	observed := s.observe(ctx, call)
	record, err := s.admitSettlement(apply)
	if err != nil {
		refused := s.refuse(ctx, err)
		s.cfg.Metrics.FailedSettlement(call, outcomeNames[refused.Reason])
		observed.end("", outcomeNames[refused.Reason])
		return nil, refused
	}
	observed.end(record.Key.API, "settled")
	return record, nil
}

func (s *Service) admitSettlement(apply func() (*claim.Stored, error)) (*claim.Stored, error) {
	if err := s.cfg.Limits.Enter(limits.Settlements); err != nil {
		return nil, err
	}
	defer s.cfg.Limits.Leave(limits.Settlements)
	return apply()
}

type ownersCall interface {
	GetApi() string
	GetClaimToken() string
}

// asOwner does not consult the catalog: a claim must settle even if its API has been deleted.
func (s *Service) asOwner(ctx context.Context, call string, in ownersCall, apply func(claim.Token) (*claim.Stored, error)) (*claim.Stored, error) {
	return s.settle(ctx, call, func() (*claim.Stored, error) {
		api := APIID(in.GetApi())
		if resourceid.Check(api) != nil {
			return nil, refusal.New(refusal.RequestInvalid, "api must be apis/{id}, as it was in CheckAndClaim")
		}
		token, err := claim.ParseToken(api, in.GetClaimToken())
		if err != nil {
			return nil, err
		}
		return apply(token)
	})
}

// Complete implements CheckService.
func (s *Service) Complete(ctx context.Context, in *pb.CompleteRequest) (*pb.CompleteResponse, error) {
	given := in.GetResponse()
	record, err := s.asOwner(ctx, callComplete, in, func(token claim.Token) (*claim.Stored, error) {
		if in.GetOutcomeUnknown() {
			return s.cfg.Engine.Abandon(ctx, token)
		}
		if err := checkStatus(given); err != nil {
			return nil, err
		}
		return s.cfg.Engine.Complete(ctx, token, given, in.GetBodyOmitted())
	})
	if err != nil {
		return nil, err
	}
	unknown := record.Abandoned(s.cfg.Engine.Now())
	if unknown {
		s.abandoned(record, telemetry.Reported)
	}
	return &pb.CompleteResponse{Released: record.State == claim.Released, Retained: len(record.Response) > 0, OutcomeUnknown: unknown}, nil
}

func checkStatus(given *pb.Response) error {
	if !response.IsFinal(given.GetStatus()) {
		return refusal.New(refusal.RequestInvalid, "response.status must be an HTTP status from 200 to 599")
	}
	return nil
}

// Release implements CheckService.
func (s *Service) Release(ctx context.Context, in *pb.ReleaseRequest) (*pb.ReleaseResponse, error) {
	var err error
	if in.GetCheck() != nil {
		_, err = s.settle(ctx, callRelease, func() (*claim.Stored, error) { return s.withdraw(ctx, in) })
	} else {
		_, err = s.asOwner(ctx, callRelease, in, func(token claim.Token) (*claim.Stored, error) { return s.cfg.Engine.Release(ctx, token) })
	}
	if err != nil {
		return nil, err
	}
	return &pb.ReleaseResponse{}, nil
}

// withdraw finds the identity as the check did. Only the outer api was authorised.
func (s *Service) withdraw(ctx context.Context, in *pb.ReleaseRequest) (*claim.Stored, error) {
	check, api := in.GetCheck(), APIID(in.GetApi())
	switch {
	case in.GetClaimToken() != "":
		return nil, refusal.New(refusal.RequestInvalid, "give claimToken or check, not both")
	case check.GetAttemptId() == "":
		return nil, refusal.New(refusal.RequestInvalid, "check.attemptId is required; the server itself undoes a check that has none")
	case check.GetApi() != "" && APIID(check.GetApi()) != api:
		return nil, refusal.New(refusal.RequestInvalid, "check.api must be empty, or the same as api")
	}
	var p plan
	defer p.release()
	err := s.bind(api, check, &p)
	if err == nil && p.passes == "" {
		err = s.identify(check, &p)
	}
	if err != nil || p.passes != "" {
		return &claim.Stored{}, err
	}
	return s.cfg.Engine.Withdraw(ctx, &p.check)
}

// Renew implements CheckService.
func (s *Service) Renew(ctx context.Context, in *pb.RenewRequest) (*pb.RenewResponse, error) {
	record, err := s.asOwner(ctx, callRenew, in, func(token claim.Token) (*claim.Stored, error) {
		return s.cfg.Engine.Renew(ctx, token)
	})
	if err != nil {
		return nil, err
	}
	out := &pb.RenewResponse{}
	if record.Replay {
		out.Hold = durationpb.New(record.Hold.Duration())
	}
	return out, nil
}

func plainMessage(err error) string { return status.Convert(err).Message() }
