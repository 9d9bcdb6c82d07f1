package cli

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/testkit"
)

func pay(t *testing.T, s *server.Server, key string) (*pb.CheckAndClaimResponse, error) {
	return s.CheckClient().CheckAndClaim(t.Context(), testkit.Charge("payments", key))
}

func explainPayment(key string) string {
	return `explain payments --client alice --path /charges --body '{"amount":5}' --key ` + key
}

// abandon leaves a payment of unknown outcome, and finds its record as an operator would.
func abandon(sh shell, s *server.Server, key string) *pb.Record {
	claim, err := pay(sh.t, s, key)
	if err == nil {
		_, err = s.CheckClient().Complete(sh.t.Context(), &pb.CompleteRequest{Api: "apis/payments", ClaimToken: claim.ClaimToken, OutcomeUnknown: true})
	}
	var explained pb.ExplainResponse
	if err == nil {
		err = protojson.Unmarshal([]byte(sh.want(0, explainPayment(key)+" --json")), &explained)
	}
	if err != nil {
		sh.t.Fatal(err)
	}
	return explained.Record
}

func TestExplain(t *testing.T) {
	sh, s := startShop(t)
	sh.want(0, explainPayment("k1"), "decision: proceed", "policies/payments, attached to apis/payments", "k1")
	if _, err := pay(t, s, "k1"); err != nil {
		t.Fatalf("explain claimed the key: %v", err)
	}
	sh.want(0, explainPayment("k1"), "reason: IN_PROGRESS", "state: running")
	sh.want(0, "explain payments --client alice -H 'idempotency-key: k1' -H 'Idempotency-Key: k1'", "reason: KEY_REUSED")
	sh.want(0, "explain payments --client alice", "reason: KEY_UNRESOLVED")
	sh.want(0, "explain payments --client alice -X GET", "decision: pass")
	sh.want(exitNotFound, "explain typo --client alice --key k1")

	sh.want(0, "policy update orders --identifier-source fields --identifier-fields id")
	sh.want(exitInvalid, "explain orders --client alice --key k1", "give --body")
	sh.stdin = `{"id":"o-7"}`
	sh.want(0, "explain orders --client alice --body-file -", "o-7", "attached to apiGroups/shop")
}

func TestResolvingAPaymentThatRan(t *testing.T) {
	sh, s := startShop(t)
	record := abandon(sh, s, "k1")
	sh.want(0, "records list payments --state outcome-unknown", record.Name+" outcome-unknown", record.OperationId+" "+record.Etag)
	resolve := "records resolve " + record.Name
	sh.want(exitInvalid, resolve+" --did-not-run", "--etag is required")
	sh.want(exitConflict, resolve+" --etag 1 --did-not-run", "changed")
	resolve += " --etag " + record.Etag
	for _, unclear := range []string{"", " --did-not-run --status 201", " --did-not-run --body x", " --did-not-run=false"} {
		sh.want(exitInvalid, resolve+unclear, "either")
	}
	sh.want(0, resolve+` --status 201 -H 'Location: /charges/1' --body '{"id":1}'`, "state: completed", "response: stored")
	if replayed, err := pay(t, s, "k1"); err != nil || replayed.GetResponse().GetBody() != `{"id":1}` || replayed.Response.Headers[0].Value != "/charges/1" {
		t.Errorf("got %v, %v", replayed, err)
	}

	sh.want(0, "records erase "+record.Name, "response: not stored")
	sh.want(0, "records get "+record.Name, "status: 201")
	if _, err := pay(t, s, "k1"); refusal.ReasonOf(err) != refusal.ResponseNotRetained {
		t.Errorf("got %v", err)
	}
}

func TestResolvingAPaymentThatDidNotRun(t *testing.T) {
	sh, s := startShop(t)
	record := abandon(sh, s, "k1")
	sh.want(0, fmt.Sprintf("records resolve %s --etag %s --did-not-run", record.Name, record.Etag), "state: released")
	if retry, err := pay(t, s, "k1"); retry.GetDecision() != pb.Decision_DECISION_PROCEED {
		t.Errorf("got %v, %v", retry, err)
	}
}

func TestARecordListSaysWhereItStopped(t *testing.T) {
	sh, s := startShop(t)
	for i := range 5 {
		if _, err := pay(t, s, fmt.Sprint(i)); err != nil {
			t.Fatal(err)
		}
	}
	first, note, _ := sh.run("records list payments --limit 3")
	_, token, _ := strings.Cut(note, "Go on with ")
	rest := sh.want(0, "records list payments --limit 0 "+token, "!Stopped")
	if strings.Count(first, "running") != 3 || strings.Count(rest, "running") != 2 {
		t.Errorf("got\n%s%s%s", first, note, rest)
	}
	sh.want(exitNotFound, "records list typo")
}
