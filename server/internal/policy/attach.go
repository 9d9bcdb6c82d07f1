package policy

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// AttachPolicy implements PolicyService. Attaching the same policy again changes nothing.
func (svc *Service) AttachPolicy(ctx context.Context, req *pb.AttachPolicyRequest) (*pb.AttachPolicyResponse, error) {
	err := svc.relink(ctx, req.GetName(), req.GetTarget(), func(policy, target *entry) error {
		switch target.policy {
		case policy.name:
		case "":
			target.policy, target.manual = policy.name, target.manual|policyLink
		default:
			return status.Errorf(codes.AlreadyExists, "%s already has %s attached; detach that first", target.name, target.policy)
		}
		return policy.checkUsable()
	})
	if err != nil {
		return nil, err
	}
	return &pb.AttachPolicyResponse{}, nil
}

// DetachPolicy implements PolicyService.
func (svc *Service) DetachPolicy(ctx context.Context, req *pb.DetachPolicyRequest) (*pb.DetachPolicyResponse, error) {
	err := svc.relink(ctx, req.GetName(), req.GetTarget(), func(policy, target *entry) error {
		if target.policy != policy.name {
			return status.Errorf(codes.FailedPrecondition, "%s is not attached to %s", policy.name, target.name)
		}
		target.policy, target.manual = "", target.manual&^policyLink
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &pb.DetachPolicyResponse{}, nil
}

// relink stores what alter makes of a copy of the target.
func (svc *Service) relink(ctx context.Context, policyName, targetName string, alter func(policy, target *entry) error) error {
	if err := cmp.Or(policies.checkName("name", policyName), checkTarget(targetName)); err != nil {
		return err
	}
	_, err := svc.catalog.put(ctx, func(s *state) (*entry, error) {
		policy, err := s.find(policyName, "")
		if err != nil {
			return nil, err
		}
		stored, err := s.findUsable(targetName, "")
		if err != nil {
			return nil, err
		}
		target := *stored
		return &target, alter(policy, &target)
	})
	return err
}

// GetEffectivePolicy implements PolicyService.
func (svc *Service) GetEffectivePolicy(ctx context.Context, req *pb.GetEffectivePolicyRequest) (*pb.Policy, error) {
	name := req.GetName()
	if err := apis.checkName("name", name); err != nil {
		return nil, err
	}
	var binding Binding
	err := svc.catalog.view(ctx, func(s *state) (err error) {
		if _, err = s.find(name, ""); err == nil {
			binding, err = s.binding(apis.id(name))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if binding.Policy == nil {
		return nil, status.Errorf(codes.NotFound, "%s has no policy, so its requests pass unchecked", name)
	}
	return proto.CloneOf(binding.Policy.Proto), nil
}
