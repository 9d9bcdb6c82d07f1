package policy

import (
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// CreatePolicy implements PolicyService.
func (svc *Service) CreatePolicy(ctx context.Context, req *pb.CreatePolicyRequest) (*pb.Policy, error) {
	name, err := policies.nameFor("policyId", req.GetPolicyId())
	if err != nil {
		return nil, err
	}
	created, err := policyEntry(name, req.GetPolicy())
	if err != nil {
		return nil, err
	}
	return policyResponse(svc.catalog.put(ctx, func(s *state) (*entry, error) {
		return created, s.checkAbsent(name)
	}))
}

func policyEntry(name string, p *pb.Policy) (*entry, error) {
	compiled, err := compile(name, p)
	return &entry{name: name, compiled: compiled}, err
}

// GetPolicy implements PolicyService.
func (svc *Service) GetPolicy(ctx context.Context, req *pb.GetPolicyRequest) (*pb.Policy, error) {
	return policyResponse(svc.get(ctx, policies, req.GetName()))
}

// ListPolicies implements PolicyService.
func (svc *Service) ListPolicies(ctx context.Context, req *pb.ListPoliciesRequest) (*pb.ListPoliciesResponse, error) {
	// An empty search box sends an empty tag, which filters nothing.
	tags := slices.DeleteFunc(tidyList(req.GetTag()), func(tag string) bool { return tag == "" })
	page, next, err := list(ctx, svc.catalog, policies, req, tags, (*entry).asPolicy)
	if err != nil {
		return nil, err
	}
	return &pb.ListPoliciesResponse{Policies: page, NextPageToken: next}, nil
}

// UpdatePolicy implements PolicyService.
func (svc *Service) UpdatePolicy(ctx context.Context, req *pb.UpdatePolicyRequest) (*pb.Policy, error) {
	update := req.GetPolicy()
	m, err := readUpdate("policy", req.GetUpdateMask(), update)
	if err != nil {
		return nil, err
	}
	return policyResponse(svc.update(ctx, policies, update.GetName(), update.GetEtag(), m, func(_ *state, stored *entry) (*entry, error) {
		revised := stored.asPolicy()
		m.merge(revised, update)
		dropLeftovers(revised, stored.asPolicy())
		return policyEntry(stored.name, revised)
	}))
}

// dropLeftovers clears the settings that no longer apply and were only carried over. One that
// the caller changed stays, to be refused.
func dropLeftovers(revised, stored *pb.Policy) {
	for _, setting := range conditionalSettings {
		field := policyFields.ByJSONName(setting.field)
		if !setting.applies(revised) && revised.ProtoReflect().Get(field).Equal(stored.ProtoReflect().Get(field)) {
			revised.ProtoReflect().Clear(field)
		}
	}
	if readsWholePayload(revised) && revised.KeyFormat == stored.KeyFormat {
		revised.KeyFormat = pb.KeyFormat_KEY_FORMAT_ANY
	}
}

// DeletePolicy implements PolicyService.
func (svc *Service) DeletePolicy(ctx context.Context, req *pb.DeletePolicyRequest) (*emptypb.Empty, error) {
	return svc.delete(ctx, policies, req.GetName(), req.GetEtag())
}
