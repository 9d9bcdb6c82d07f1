package policy

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// CreateApiGroup implements PolicyService.
func (svc *Service) CreateApiGroup(ctx context.Context, req *pb.CreateApiGroupRequest) (*pb.ApiGroup, error) {
	name, err := groups.nameFor("apiGroupId", req.GetApiGroupId())
	if err != nil {
		return nil, err
	}
	return groupResponse(svc.catalog.put(ctx, func(s *state) (*entry, error) {
		if err := s.checkAbsent(name); err != nil {
			return nil, err
		}
		return reviseGroup(&entry{name: name}, req.GetApiGroup())
	}))
}

// groupEntry validates a group, without looking for its policy.
func groupEntry(name string, group *pb.ApiGroup) (*entry, error) {
	if err := checkKnown("apiGroup", group); err != nil {
		return nil, err
	}
	policy, err := policies.reference("policy", group.GetPolicy())
	return &entry{name: name, policy: policy}, err
}

func reviseGroup(stored *entry, group *pb.ApiGroup) (*entry, error) {
	revised, err := groupEntry(stored.name, group)
	if err != nil {
		return nil, err
	}
	return revised, revised.keepAttachment(stored)
}

// GetApiGroup implements PolicyService.
func (svc *Service) GetApiGroup(ctx context.Context, req *pb.GetApiGroupRequest) (*pb.ApiGroup, error) {
	return groupResponse(svc.get(ctx, groups, req.GetName()))
}

// ListApiGroups implements PolicyService.
func (svc *Service) ListApiGroups(ctx context.Context, req *pb.ListApiGroupsRequest) (*pb.ListApiGroupsResponse, error) {
	page, next, err := list(ctx, svc.catalog, groups, req, nil, (*entry).asGroup)
	if err != nil {
		return nil, err
	}
	return &pb.ListApiGroupsResponse{ApiGroups: page, NextPageToken: next}, nil
}

// UpdateApiGroup implements PolicyService.
func (svc *Service) UpdateApiGroup(ctx context.Context, req *pb.UpdateApiGroupRequest) (*pb.ApiGroup, error) {
	update := req.GetApiGroup()
	m, err := readUpdate("apiGroup", req.GetUpdateMask(), update)
	if err != nil {
		return nil, err
	}
	return groupResponse(svc.update(ctx, groups, update.GetName(), update.GetEtag(), m, func(_ *state, stored *entry) (*entry, error) {
		revised := stored.asGroup()
		m.merge(revised, update)
		return reviseGroup(stored, revised)
	}))
}

// DeleteApiGroup implements PolicyService.
func (svc *Service) DeleteApiGroup(ctx context.Context, req *pb.DeleteApiGroupRequest) (*emptypb.Empty, error) {
	return svc.delete(ctx, groups, req.GetName(), req.GetEtag())
}
