package contract

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/store/storetest"
	"github.com/onceward/onceward/server/internal/testkit"
	"github.com/onceward/onceward/server/servertest"
)

const (
	adminToken   = "secret-of-the-admin"
	checkerToken = "secret-of-the-checker"
)

func withTokens(t *testing.T) func(*server.Config) {
	return func(cfg *server.Config) {
		cfg.TokensFile = testkit.WriteFile(t, "tokens.yaml", `tokens:
  - {name: on-call, role: admin, token: `+adminToken+`}
  - {name: shop, role: checker, apis: [replay], token: `+checkerToken+`}`)
	}
}

type logLine struct {
	Msg, Who, Action, Resource, Target, Outcome string
	How, Record, OperationID                    string
	Ran                                         bool
	Status                                      int
}

type logs struct{ testkit.Output }

func (l *logs) collect(cfg *server.Config) {
	cfg.Logger = slog.New(slog.NewJSONHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (l *logs) lines(t *testing.T, keep func(logLine) bool) (kept []logLine) {
	for text := range strings.Lines(l.String()) {
		var line logLine
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatal(err)
		}
		if keep(line) {
			kept = append(kept, line)
		}
	}
	return kept
}

// audited leaves out what the policy file did at start-up.
func audited(line logLine) bool { return line.Msg == "audit" && line.Who != "file policies" }

func TestOnlyAnAdminChangesRecordsAndEachChangeIsAudited(t *testing.T) {
	t.Parallel()
	var log logs
	replica := startReplica(t, "", withTokens(t), log.collect)
	var want []logLine
	for _, over := range []transport{overGRPC, overREST} {
		checker := connect(t, over, replica).as(checkerToken)
		admin := checker.as(adminToken)
		ran, idle := admin.post("replay").key("ran"+string(over)), admin.post("replay").key("idle"+string(over))
		checker.ok(checker.abandon(checker.proceeds(ran)))
		checker.ok(checker.abandon(checker.proceeds(idle)))
		record, other := admin.explain(ran).Record, admin.explain(idle).Record
		erase := &pb.EraseRecordRequest{Name: record.Name}

		for _, err := range []error{
			errorOf(checker.resolve(record, nil)),
			errorOf(checker.records.EraseRecord(t.Context(), erase)),
			errorOf(checker.records.Explain(t.Context(), ran.CheckAndClaimRequest)),
			errorOf(checker.records.GetRecord(t.Context(), &pb.GetRecordRequest{Name: record.Name})),
			errorOf(checker.records.ListRecords(t.Context(), &pb.ListRecordsRequest{Parent: ran.Api})),
			errorOf(checker.records.CountOutcomes(t.Context(), &pb.CountOutcomesRequest{})),
		} {
			checker.wantRefusal(plainError(403, codes.PermissionDenied, "this call needs the role admin"), err)
		}
		admin.ok(errorOf(admin.resolve(record, paid)))
		admin.wantRefusal(changed, errorOf(admin.resolve(record, nil)))
		admin.ok(errorOf(admin.resolve(other, nil)))
		admin.ok(errorOf(admin.records.EraseRecord(t.Context(), erase)))
		want = append(want,
			logLine{Msg: "audit", Who: "on-call", Action: "ResolveRecord", Resource: record.Name, Ran: true, Status: 201},
			logLine{Msg: "audit", Who: "on-call", Action: "ResolveRecord", Resource: other.Name},
			logLine{Msg: "audit", Who: "on-call", Action: "EraseRecord", Resource: record.Name})
	}
	same(t, log.lines(t, audited), want)
}

func TestPolicyChangesAreAuditedAlsoWhenUnanswered(t *testing.T) {
	t.Parallel()
	var log logs
	link := startRelay(t, storetest.StartEtcd(t))
	c := connect(t, overGRPC, startReplica(t, link.address, withTokens(t), log.collect))
	admin, ctx := pb.NewPolicyServiceClient(servertest.Dial(t, c.replica, grpc.WithPerRPCCredentials(bearer(adminToken)))), t.Context()
	declared := []*pb.Policy{{Name: "policies/q", DisplayName: "Q"}}

	c.ok(errorOf(admin.CreatePolicy(ctx, &pb.CreatePolicyRequest{PolicyId: "p", Policy: &pb.Policy{DisplayName: "P"}})))
	c.ok(errorOf(admin.UpdatePolicy(ctx, &pb.UpdatePolicyRequest{Policy: &pb.Policy{Name: "policies/p", Shadow: true}})))
	c.ok(errorOf(admin.GetPolicy(ctx, &pb.GetPolicyRequest{Name: "policies/p"})))
	c.ok(errorOf(admin.AttachPolicy(ctx, &pb.AttachPolicyRequest{Name: "policies/p", Target: "apis/open"})))
	c.ok(errorOf(admin.Apply(ctx, &pb.ApplyRequest{Policies: declared, ValidateOnly: true})))
	c.ok(errorOf(admin.Apply(ctx, &pb.ApplyRequest{Policies: declared})))
	c.ok(errorOf(admin.DeleteApi(ctx, &pb.DeleteApiRequest{Name: "apis/open"})))
	link.commitThenCut()
	c.wantRefusal(checkFailed, errorOf(admin.CreateApi(ctx, &pb.CreateApiRequest{ApiId: "new", Api: &pb.Api{}})))

	want := []logLine{
		{Action: "CreatePolicy", Resource: "policies/p"},
		{Action: "UpdatePolicy", Resource: "policies/p"},
		{Action: "AttachPolicy", Resource: "policies/p", Target: "apis/open"},
		{Action: "Apply", Resource: "policies/q"},
		{Action: "DeleteApi", Resource: "apis/open"},
		{Action: "CreateApi", Resource: "apis/new", Outcome: "unknown"},
	}
	for i := range want {
		want[i].Msg, want[i].Who = "audit", "on-call"
	}
	same(t, log.lines(t, audited), want)
}
