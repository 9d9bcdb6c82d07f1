package check

import (
	"context"
	"fmt"
	"time"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

// Explain implements RecordService. It takes the steps of CheckAndClaim, less the write.
func (r *Records) Explain(ctx context.Context, in *pb.CheckAndClaimRequest) (*pb.ExplainResponse, error) {
	var p plan
	defer p.release()
	out := &pb.ExplainResponse{}
	if err := r.explain(ctx, in, &p, out); err != nil {
		refused := r.checks.refuse(ctx, err)
		if refused.Reason == refusal.CheckFailed && out.Record == nil || refused.Reason == refusal.RequestInvalid && refused.Field == "path" {
			return nil, refused
		}
		out.Decision, out.Reason = pb.Decision_DECISION_UNSPECIFIED, refused.Reason.String()
		out.Summary = fmt.Sprintf("Refused with %d. %s.", refused.HTTPStatus, refused.Error())
	}
	if out.Record.GetState() == pb.RecordState_RECORD_STATE_RUNNING {
		out.Summary += fmt.Sprintf(" Unless the original is settled or renewed by %s, its outcome becomes unknown.", out.Record.HoldExpireTime.AsTime().Format(time.RFC3339))
	}
	if out.Record != nil {
		out.Summary += fmt.Sprintf(" This identity was claimed at %s, and is remembered until %s.",
			out.Record.ClaimTime.AsTime().Format(time.RFC3339), out.Record.ExpireTime.AsTime().Format(time.RFC3339))
	}
	if out.Record.GetMode() == pb.Mode_MODE_REPLAY && !isWhole(in) {
		out.Summary += " With no path or no body to compare, this is the answer to a true retry."
	}
	if p.shadow() && out.Decision != pb.Decision_DECISION_PROCEED && p.passes == "" {
		out.Decision, out.Summary = pb.Decision_DECISION_PASS, "Passes, because the policy is in shadow mode. If it were enforced: "+out.Summary
	}
	return out, nil
}

func (r *Records) explain(ctx context.Context, in *pb.CheckAndClaimRequest, p *plan, out *pb.ExplainResponse) error {
	err := r.checks.bind(APIID(in.GetApi()), in, p)
	if compiled := p.binding.Policy; compiled != nil {
		out.Policy, out.PolicySource = compiled.Proto, p.binding.Source
	}
	if err == nil && p.passes == "" {
		err = r.checks.identify(in, p)
	}
	if err != nil {
		return err
	}
	if p.passes != "" {
		out.Decision, out.Summary = pb.Decision_DECISION_PASS, "Passes unchecked. "+p.passes
		return nil
	}
	if in.GetPath() == "" && out.Policy.GetScope() == pb.Scope_SCOPE_OPERATION {
		refused := refusal.New(refusal.RequestInvalid, "the policy's scope is operation, so give the request's method and path")
		refused.Field = "path"
		return refused
	}
	if !isWhole(in) {
		p.check.Request = nil
	}
	out.Identifier = p.binding.Policy.Rule.Describe(&p.request)
	found, decision, err := r.checks.cfg.Engine.Preview(ctx, &p.check)
	if out.Decision = decision; found != nil {
		out.Record = r.checks.recordOf(found)
	}
	switch {
	case err != nil:
	case decision == pb.Decision_DECISION_REPLAY:
		out.Summary = fmt.Sprintf("Gets the stored response, with status %d.", found.Status)
		_, err = r.checks.replay(found, p)
	case found == nil:
		out.Summary = "Proceeds: this API and client have no live record of the identifier."
	case found.Abandoned(r.checks.cfg.Engine.Now()):
		out.Summary = "Proceeds, taking over an abandoned claim."
	default:
		out.Summary = "Proceeds: the earlier claim was released, or was made by this very attempt."
	}
	return err
}

// isWhole reports whether there is a request to fingerprint. A body may be given as empty.
func isWhole(in *pb.CheckAndClaimRequest) bool { return in.GetPath() != "" && in.GetContent() != nil }
