package check

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/claim"
	"github.com/onceward/onceward/server/internal/policy"
	"github.com/onceward/onceward/server/internal/resourceid"
	"github.com/onceward/onceward/server/internal/store"
)

const everyAPI = "-"

// page collects the records that a call asked for.
type page struct {
	pb.ListRecordsResponse
	checks    *Service
	api       string
	state     pb.RecordState
	operation uuid.UUID
	size      int
}

// visit reports whether there is room for more.
func (p *page) visit(found *claim.Stored) bool {
	if p.api != everyAPI && p.api != found.Key.API {
		return true
	}
	inState := p.state == pb.RecordState_RECORD_STATE_UNSPECIFIED || p.state == p.checks.stateOf(found)
	if inState && (p.operation == uuid.Nil || p.operation == found.OperationID) {
		p.Records = append(p.Records, p.checks.recordOf(found))
	}
	return len(p.Records) < p.size
}

// ListRecords implements RecordService.
func (r *Records) ListRecords(ctx context.Context, in *pb.ListRecordsRequest) (*pb.ListRecordsResponse, error) {
	p, err := r.newPage(in)
	if err != nil {
		return nil, err
	}
	list := p.listByName
	if p.state == pb.RecordState_RECORD_STATE_OUTCOME_UNKNOWN {
		list = p.listUnknown
	}
	if err := list(ctx, in.GetPageToken()); err != nil {
		return nil, r.checks.refuse(ctx, err)
	}
	if p.api != everyAPI && len(p.Records) == 0 && in.GetPageToken() == "" {
		if err := r.checkKnown(ctx, p.api); err != nil {
			return nil, err
		}
	}
	return &p.ListRecordsResponse, nil
}

// checkKnown keeps a typo from reading as "no unknown outcomes". A deleted API is known for as
// long as it has records.
func (r *Records) checkKnown(ctx context.Context, api string) error {
	_, missing := r.checks.cfg.Catalog.Lookup(api)
	if refusal.ReasonOf(missing) != refusal.PolicyMisconfigured {
		return nil
	}
	hasRecord := false
	next, err := r.checks.cfg.Engine.List(ctx, api, nil, func(*claim.Stored) bool {
		hasRecord = true
		return false
	})
	switch {
	case err != nil:
		return r.checks.refuse(ctx, err)
	case hasRecord || next != nil:
		return nil
	}
	return status.Error(codes.NotFound, refusal.From(missing).Cause)
}

func (r *Records) newPage(in *pb.ListRecordsRequest) (p *page, err error) {
	p = &page{checks: r.checks, api: APIID(in.GetParent()), state: in.GetState()}
	if id := strings.TrimSpace(in.GetOperationId()); id != "" {
		if p.operation, err = uuid.Parse(id); err != nil || p.operation == uuid.Nil {
			return nil, refusal.New(refusal.RequestInvalid, "operationId must be a UUID, as CheckAndClaim gives it")
		}
		if p.state == pb.RecordState_RECORD_STATE_UNSPECIFIED {
			p.state = pb.RecordState_RECORD_STATE_OUTCOME_UNKNOWN
		}
	}
	switch {
	case p.api != everyAPI && resourceid.Check(p.api) != nil:
		return nil, refusal.New(refusal.RequestInvalid, "parent must be apis/{id}")
	case p.api == everyAPI && p.state != pb.RecordState_RECORD_STATE_OUTCOME_UNKNOWN:
		return nil, refusal.New(refusal.RequestInvalid, "apis/- lists only the state RECORD_STATE_OUTCOME_UNKNOWN")
	}
	p.size, err = policy.PageSize(in.GetPageSize())
	return p, err
}

func badPageToken() error {
	return refusal.New(refusal.RequestInvalid, "pageToken is not one that ListRecords returned")
}

func (p *page) listByName(ctx context.Context, token string) error {
	var after *store.Key
	if token != "" {
		key, ok := parseKey(p.api, token)
		if !ok {
			return badPageToken()
		}
		after = &key
	}
	next, err := p.checks.cfg.Engine.List(ctx, p.api, after, p.visit)
	if next != nil {
		p.NextPageToken = hex.EncodeToString(next.ID[:])
	}
	return err
}

func (p *page) listUnknown(ctx context.Context, token string) error {
	var after *store.Position
	if token != "" {
		due, name, _ := strings.Cut(token, ".")
		id, api, _ := strings.Cut(name, ".")
		millis, err := strconv.ParseInt(due, 10, 64)
		key, ok := parseKey(api, id)
		if err != nil || millis < 0 || !ok {
			return badPageToken()
		}
		after = &store.Position{Due: time.UnixMilli(millis), Key: key}
	}
	next, err := p.checks.cfg.Engine.ListUnknown(ctx, after, p.visit)
	if next != nil {
		p.NextPageToken = fmt.Sprintf("%d.%x.%s", next.Due.UnixMilli(), next.Key.ID, next.Key.API)
	}
	return err
}
