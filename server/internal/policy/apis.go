package policy

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// CreateApi implements PolicyService.
func (svc *Service) CreateApi(ctx context.Context, req *pb.CreateApiRequest) (*pb.Api, error) {
	name, err := apis.nameFor("apiId", req.GetApiId())
	if err != nil {
		return nil, err
	}
	return apiResponse(svc.catalog.put(ctx, func(s *state) (*entry, error) {
		if err := s.checkAbsent(name); err != nil {
			return nil, err
		}
		return s.reviseAPI(&entry{name: name}, req.GetApi())
	}))
}

// apiEntry validates an API, without looking for the resources it links to.
func apiEntry(name string, api *pb.Api) (*entry, error) {
	if err := checkKnown("api", api); err != nil {
		return nil, err
	}
	if api.GetMaxRecords() < 0 {
		return nil, invalid("maxRecords", "cannot be negative; 0 means no cap")
	}
	e := &entry{name: name, maxRecords: api.GetMaxRecords()}
	var err error
	if e.group, err = groups.reference("group", api.GetGroup()); err != nil {
		return nil, err
	}
	e.policy, err = policies.reference("policy", api.GetPolicy())
	return e, err
}

// reviseAPI gives stored the writable fields of api.
func (s *state) reviseAPI(stored *entry, api *pb.Api) (*entry, error) {
	revised, err := apiEntry(stored.name, api)
	if err != nil {
		return nil, err
	}
	if err := revised.keepAttachment(stored); err != nil {
		return nil, err
	}
	if revised.group != stored.group {
		revised.manual &^= groupLink
		if revised.group != "" {
			revised.manual |= groupLink
			return revised, s.checkLink("group", revised.group)
		}
	}
	return revised, nil
}

// keepAttachment carries over the output-only policy. Ignoring an attempt to set it would leave
// the caller believing in protection that is not there.
func (e *entry) keepAttachment(stored *entry) error {
	if e.policy != "" && e.policy != stored.policy {
		return invalid("policy", "is output only; attach a policy with AttachPolicy (POST /v1/%s:attach)", e.policy)
	}
	e.policy, e.manual = stored.policy, stored.manual
	return nil
}

func (s *state) checkLink(field, target string) error {
	e := s.get(target)
	if e == nil {
		return invalid(field, "%s does not exist", target)
	}
	return e.checkUsable()
}

// GetApi implements PolicyService.
func (svc *Service) GetApi(ctx context.Context, req *pb.GetApiRequest) (*pb.Api, error) {
	return apiResponse(svc.get(ctx, apis, req.GetName()))
}

// ListApis implements PolicyService.
func (svc *Service) ListApis(ctx context.Context, req *pb.ListApisRequest) (*pb.ListApisResponse, error) {
	page, next, err := list(ctx, svc.catalog, apis, req, nil, (*entry).asAPI)
	if err != nil {
		return nil, err
	}
	return &pb.ListApisResponse{Apis: page, NextPageToken: next}, nil
}

// UpdateApi implements PolicyService.
func (svc *Service) UpdateApi(ctx context.Context, req *pb.UpdateApiRequest) (*pb.Api, error) {
	update := req.GetApi()
	m, err := readUpdate("api", req.GetUpdateMask(), update)
	if err != nil {
		return nil, err
	}
	return apiResponse(svc.update(ctx, apis, update.GetName(), update.GetEtag(), m, func(s *state, stored *entry) (*entry, error) {
		revised := stored.asAPI()
		m.merge(revised, update)
		return s.reviseAPI(stored, revised)
	}))
}

// DeleteApi implements PolicyService.
func (svc *Service) DeleteApi(ctx context.Context, req *pb.DeleteApiRequest) (*emptypb.Empty, error) {
	return svc.delete(ctx, apis, req.GetName(), req.GetEtag())
}
