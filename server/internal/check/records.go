package check

import (
	"context"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/claim"
	"github.com/onceward/onceward/server/internal/policy"
	"github.com/onceward/onceward/server/internal/store"
)

const recordsSegment = "/records/"

// Records implements RecordService.
type Records struct {
	pb.UnimplementedRecordServiceServer
	checks *Service
}

// NewRecords returns the operator's view of the service.
func NewRecords(checks *Service) *Records { return &Records{checks: checks} }

// GetRecord implements RecordService.
func (r *Records) GetRecord(ctx context.Context, in *pb.GetRecordRequest) (*pb.Record, error) {
	return r.withRecord(ctx, in.GetName(), "", func(key store.Key, _ int64) (*claim.Stored, error) {
		return r.checks.cfg.Engine.Get(ctx, key)
	})
}

// ResolveRecord implements RecordService.
func (r *Records) ResolveRecord(ctx context.Context, in *pb.ResolveRecordRequest) (*pb.Record, error) {
	switch {
	case in.GetEtag() == "":
		return nil, refusal.New(refusal.RequestInvalid, "etag is required; send that of the record you looked at")
	case in.GetResponse() == nil && !in.GetDidNotRun():
		return nil, refusal.New(refusal.RequestInvalid, "give the response if the request ran, or set didNotRun")
	case in.GetResponse() != nil:
		if err := checkStatus(in.GetResponse()); err != nil {
			return nil, err
		}
	}
	return r.withRecord(ctx, in.GetName(), in.GetEtag(), func(key store.Key, revision int64) (*claim.Stored, error) {
		return r.checks.cfg.Engine.Resolve(ctx, key, revision, in.GetResponse())
	})
}

// EraseRecord implements RecordService.
func (r *Records) EraseRecord(ctx context.Context, in *pb.EraseRecordRequest) (*pb.Record, error) {
	return r.withRecord(ctx, in.GetName(), in.GetEtag(), func(key store.Key, revision int64) (*claim.Stored, error) {
		return r.checks.cfg.Engine.Erase(ctx, key, revision)
	})
}

func (r *Records) withRecord(ctx context.Context, name, etag string, apply func(store.Key, int64) (*claim.Stored, error)) (*pb.Record, error) {
	api, id, _ := strings.Cut(APIID(name), recordsSegment)
	key, ok := parseKey(api, id)
	if !ok {
		return nil, refusal.New(refusal.RequestInvalid, "name must be apis/{id}/records/{hash}, as ListRecords gives it")
	}
	revision, err := strconv.ParseInt(etag, 10, 64)
	if etag != "" && (err != nil || revision <= 0) {
		return nil, status.Error(codes.Aborted, claim.ErrChanged.Error())
	}
	record, err := apply(key, revision)
	switch {
	case err == nil:
		return recordOf(record), nil
	case errors.Is(err, claim.ErrNoRecord):
		return nil, status.Error(codes.NotFound, err.Error())
	case errors.Is(err, claim.ErrChanged):
		return nil, status.Error(codes.Aborted, err.Error())
	case errors.Is(err, claim.ErrSettled), errors.Is(err, claim.ErrTooLarge):
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	default:
		return nil, r.checks.refuse(ctx, err)
	}
}

// ListRecords implements RecordService.
func (r *Records) ListRecords(ctx context.Context, in *pb.ListRecordsRequest) (*pb.ListRecordsResponse, error) {
	api := APIID(in.GetParent())
	if policy.CheckID(api) != nil {
		return nil, refusal.New(refusal.RequestInvalid, "parent must be apis/{id}")
	}
	size, err := policy.PageSize(in.GetPageSize())
	if err != nil {
		return nil, err
	}
	var after *store.Key
	if token := in.GetPageToken(); token != "" {
		key, ok := parseKey(api, token)
		if !ok {
			return nil, refusal.New(refusal.RequestInvalid, "pageToken is not one that ListRecords returned")
		}
		after = &key
	}
	out, anyLive := &pb.ListRecordsResponse{}, after != nil
	next, err := r.checks.cfg.Engine.List(ctx, api, after, func(found *claim.Stored) bool {
		if anyLive = true; in.GetState() == pb.RecordState_RECORD_STATE_UNSPECIFIED || in.GetState() == stateOf(found) {
			out.Records = append(out.Records, recordOf(found))
		}
		return len(out.Records) < size
	})
	if err != nil {
		return nil, r.checks.refuse(ctx, err)
	}
	if next != nil {
		out.NextPageToken = hex.EncodeToString(next.ID[:])
	} else if _, err := r.checks.cfg.Catalog.Lookup(api); !anyLive && refusal.ReasonOf(err) == refusal.PolicyMisconfigured {
		// A typo must not read as "no unknown outcomes". A deleted API's records are still listed.
		return nil, status.Error(codes.NotFound, refusal.From(err).Cause)
	}
	return out, nil
}

// CountOutcomes implements RecordService.
func (r *Records) CountOutcomes(context.Context, *pb.CountOutcomesRequest) (*pb.CountOutcomesResponse, error) {
	return &pb.CountOutcomesResponse{Counts: r.checks.cfg.Metrics.Counts()}, nil
}

func parseKey(api, id string) (key store.Key, ok bool) {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != len(key.ID) || policy.CheckID(api) != nil {
		return key, false
	}
	return store.Key{API: api, ID: [len(key.ID)]byte(raw)}, true
}

func stateOf(record *claim.Stored) pb.RecordState {
	switch {
	case record.Abandoned(claim.Now()):
		return pb.RecordState_RECORD_STATE_OUTCOME_UNKNOWN
	case record.State == claim.Completed:
		return pb.RecordState_RECORD_STATE_COMPLETED
	case record.State == claim.Released:
		return pb.RecordState_RECORD_STATE_RELEASED
	case record.Replay:
		return pb.RecordState_RECORD_STATE_RUNNING
	default:
		return pb.RecordState_RECORD_STATE_CLAIMED
	}
}

func recordOf(record *claim.Stored) *pb.Record {
	out := &pb.Record{
		Name:             "apis/" + record.Key.API + recordsSegment + hex.EncodeToString(record.Key.ID[:]),
		State:            stateOf(record),
		Mode:             pb.Mode_MODE_REJECT,
		OperationId:      uuid.UUID(record.OperationID).String(),
		Fence:            record.Fence,
		Recovered:        record.Recovered,
		ClaimTime:        timestamppb.New(record.ClaimedAt.Time()),
		ExpireTime:       timestamppb.New(record.KeepUntil.Time()),
		Status:           int32(record.Status),
		ResponseRetained: len(record.Response) > 0,
		Etag:             strconv.FormatInt(record.Revision, 10),
	}
	if record.Replay {
		out.Mode = pb.Mode_MODE_REPLAY
		if record.State != claim.Completed && record.State != claim.Released {
			out.HoldExpireTime = timestamppb.New(record.HoldUntil.Time())
		}
	}
	return out
}
