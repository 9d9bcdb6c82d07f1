package contract

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	onceward "github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/testkit"
)

var (
	changed  = plainError(409, codes.Aborted, "the record has changed since it was read; read it again")
	settled  = plainError(400, codes.FailedPrecondition, "a record that is running or released cannot be resolved")
	noRecord = plainError(404, codes.NotFound, "there is no such live record")
)

// resolve says that the request ran with the response, or with nil that it did not.
func (c *caller) resolve(record *pb.Record, response *pb.Response) (*pb.Record, error) {
	in := &pb.ResolveRecordRequest{Name: record.Name, Etag: record.Etag, Outcome: &pb.ResolveRecordRequest_DidNotRun{DidNotRun: true}}
	if response != nil {
		in.Outcome = &pb.ResolveRecordRequest_Response{Response: response}
	}
	return c.records.ResolveRecord(c.t.Context(), in)
}

func (c *caller) count(api, outcome string, shadow bool) int64 {
	c.t.Helper()
	out, err := c.records.CountOutcomes(c.t.Context(), &pb.CountOutcomesRequest{})
	c.ok(err)
	for _, counted := range out.Counts {
		if counted.Api == api && counted.Outcome == outcome && counted.Shadow == shadow {
			return counted.Count
		}
	}
	return 0
}

func (c *caller) explains(r request, decision pb.Decision, reason, summary string) *pb.ExplainResponse {
	c.t.Helper()
	out := c.explain(r)
	if out.Decision != decision || out.Reason != reason || !strings.HasPrefix(out.Summary, summary) {
		c.t.Fatalf("got %v, want %v, %q and %q", out, decision, reason, summary)
	}
	return out
}

func explaining(c *caller) {
	const proceed, pass, refuse = pb.Decision_DECISION_PROCEED, pb.Decision_DECISION_PASS, pb.Decision_DECISION_UNSPECIFIED
	r := c.post("member").key(`"abc"`)
	for range 2 {
		out := c.explains(r, proceed, "", "Proceeds: this API and client have no live record")
		same(c.t, []string{out.Policy.Name, out.PolicySource, out.Identifier}, []string{"policies/reject", "apiGroups/shop", "abc"})
		same(c.t, out.Record, nil)
	}
	held := c.proceeds(r)
	record := c.explains(r, refuse, "DUPLICATE_REQUEST", "Refused with 409. Duplicate request").Record
	same(c.t, record, &pb.Record{
		Name: record.Name, Etag: record.Etag, ClaimTime: record.ClaimTime, State: pb.RecordState_RECORD_STATE_CLAIMED,
		Mode: pb.Mode_MODE_REJECT, OperationId: held.OperationId, Fence: 1, ExpireTime: held.ExpireTime,
	})
	fetched, err := c.records.GetRecord(c.t.Context(), &pb.GetRecordRequest{Name: record.Name})
	c.ok(err)
	same(c.t, fetched, record)
	c.ok(c.release(held))
	c.explains(r, proceed, "", "Proceeds: the earlier claim was released")

	c.explains(r.noHeaders(), refuse, "KEY_UNRESOLVED", "Refused with 400. Idempotency key is missing or could not be resolved: the header X-Idempotency-Key is absent.")
	c.explains(r.method("PUT"), pass, "", "Passes unchecked. Only POST and PATCH are checked.")
	c.explains(c.post("open"), pass, "", "Passes unchecked. Neither the API nor its group has a policy.")
	c.explains(c.post("typo"), refuse, "POLICY_MISCONFIGURED", "Refused with 500.")

	r = c.post("patient")
	held = c.proceeds(r)
	same(c.t, c.explains(r, refuse, "IN_PROGRESS", "Refused with 409.").PolicySource, "apis/patient")
	c.explains(r.body("another"), refuse, "KEY_REUSED", "Refused with 400.")
	c.completes(held, paid)
	same(c.t, c.explains(r, pb.Decision_DECISION_REPLAY, "", "Gets the stored response, with status 201.").Record.Status, 201)

	r = c.post("freeing")
	c.ok(c.abandon(c.proceeds(r)))
	c.explains(r, proceed, "", "Proceeds, taking over an abandoned claim.")
	same(c.t, c.proceeds(r).Fence, 2)
}

// list returns the names on every page.
func (c *caller) list(api string, state pb.RecordState, pageSize int32) (names []string) {
	c.t.Helper()
	in := &pb.ListRecordsRequest{Parent: "apis/" + api, State: state, PageSize: pageSize}
	for more := true; more; more = in.PageToken != "" {
		page, err := c.records.ListRecords(c.t.Context(), in)
		if c.ok(err); len(page.Records) > int(pageSize) {
			c.t.Fatalf("a page of %d holds %d", pageSize, len(page.Records))
		}
		for _, record := range page.Records {
			names = append(names, record.Name)
		}
		in.PageToken = page.NextPageToken
	}
	return names
}

func listing(c *caller) {
	api := rand.Text()
	c.apply(api, `apis: {ID: {policy: replay}, ID-2: {policy: replay}}`)
	same(c.t, c.list(api, 0, 5), nil)
	c.completes(c.proceeds(c.post(api+"-2")), paid)
	want := map[pb.RecordState][]string{}
	for state, settle := range map[pb.RecordState]func(claim) error{
		pb.RecordState_RECORD_STATE_RUNNING:         c.renew,
		pb.RecordState_RECORD_STATE_OUTCOME_UNKNOWN: c.abandon,
		pb.RecordState_RECORD_STATE_RELEASED:        c.release,
		pb.RecordState_RECORD_STATE_COMPLETED:       func(held claim) error { return errorOf(c.complete(held, paid)) },
	} {
		for i := range 3 {
			r := c.post(api).key(fmt.Sprint(state, i))
			c.ok(settle(c.proceeds(r)))
			time.Sleep(2 * time.Millisecond)
			name := c.explain(r).Record.Name
			want[state], want[0] = append(want[state], name), append(want[0], name)
		}
	}
	for state, names := range want {
		if state != pb.RecordState_RECORD_STATE_OUTCOME_UNKNOWN {
			slices.Sort(names)
		}
		for _, pageSize := range []int32{1, 2, 12} {
			same(c.t, c.list(api, state, pageSize), names)
		}
	}

	c.ok(errorOf(c.admin().DeleteApi(c.t.Context(), &pb.DeleteApiRequest{Name: "apis/" + api})))
	same(c.t, len(c.list(api, 0, 50)), 12)
	c.ok(errorOf(c.admin().DeleteApi(c.t.Context(), &pb.DeleteApiRequest{Name: "apis/" + api + "-2"})))
	same(c.t, c.list(api+"-2", pb.RecordState_RECORD_STATE_OUTCOME_UNKNOWN, 50), nil)
	c.wantRefusal(plainError(404, codes.NotFound, "apis/typo does not exist"),
		errorOf(c.records.ListRecords(c.t.Context(), &pb.ListRecordsRequest{Parent: "apis/typo"})))
	c.wantRefusal(invalid("pageToken is not one that ListRecords returned"),
		errorOf(c.records.ListRecords(c.t.Context(), &pb.ListRecordsRequest{Parent: "apis/replay", PageToken: "2"})))
}

func resolving(c *caller) {
	r := c.post("replay")
	held := c.proceeds(r)
	running := c.explain(r).Record
	c.wantRefusal(settled, errorOf(c.resolve(running, nil)))
	c.ok(c.abandon(held))
	c.wantRefusal(changed, errorOf(c.resolve(running, nil)))

	abandoned := c.explain(r).Record
	c.wantRefusal(invalid("etag is required; send that of the record you looked at"), errorOf(c.resolve(&pb.Record{Name: abandoned.Name}, nil)))
	c.wantRefusal(invalid("give the response if the request ran, or set didNotRun"), errorOf(c.records.ResolveRecord(c.t.Context(),
		&pb.ResolveRecordRequest{Name: abandoned.Name, Etag: abandoned.Etag, Outcome: &pb.ResolveRecordRequest_DidNotRun{}})))
	c.wantRefusal(plainError(400, codes.FailedPrecondition, "the response is too large to keep, or the store is too full"),
		errorOf(c.resolve(abandoned, reply(200, strings.Repeat("x", 257<<10)))))
	c.refused(unknown, r)

	// An operator's "it ran" keeps the identifier even with a status that would free it.
	declined := reply(402, "declined")
	resolved, err := c.resolve(abandoned, declined)
	c.ok(err)
	same(c.t, resolved, c.explain(r).Record)
	c.replays(r, declined)
	c.wantRefusal(changed, errorOf(c.resolve(abandoned, nil)))
	c.wantRefusal(claimLost, errorOf(c.complete(held, paid)))

	// A late completion wins over an operator who has not seen it.
	r = r.key("late")
	held = c.proceeds(r)
	c.ok(c.abandon(held))
	abandoned = c.explain(r).Record
	c.completes(held, paid)
	c.wantRefusal(changed, errorOf(c.resolve(abandoned, nil)))
	c.replays(r, paid)

	r = c.post("reject")
	held = c.proceeds(r)
	c.ok(errorOf(c.resolve(c.explain(r).Record, nil)))
	c.wantRefusal(claimLost, errorOf(c.complete(held, paid)))
	next := c.proceeds(r)
	same(c.t, []any{next.Fence, next.OperationId}, []any{int64(2), held.OperationId})

	record := c.explain(r).Record
	c.ok(errorOf(c.records.ResolveRecord(c.t.Context(), &pb.ResolveRecordRequest{
		Name: record.Name, Etag: record.Etag, Outcome: &pb.ResolveRecordRequest_DidNotRun{DidNotRun: true}, NewOperationId: true,
	})))
	c.wantRefusal(settled, errorOf(c.resolve(c.explain(r).Record, paid)))
	if c.proceeds(r).OperationId == held.OperationId {
		c.t.Error("the operation id was kept against the operator's word")
	}
}

func correcting(c *caller) {
	r := c.post("replay")
	held := c.proceeds(r)
	c.completes(held, reply(503, "down"))
	freed, err := c.resolve(c.explain(r).Record, nil)
	c.ok(err)
	same(c.t, freed.ResponseRetained, false)
	again := c.proceeds(r)
	same(c.t, again.OperationId, held.OperationId)
	c.completes(again, reply(500, "it did charge"))
	c.ok(errorOf(c.resolve(c.explain(r).Record, paid)))
	c.replays(r, paid)
}

func unknownOutcomes(c *caller) {
	referring := func(r request, text string) request {
		return r.with(func(in *pb.CheckAndClaimRequest) { in.Reference = text })
	}
	lapsing, reported := c.proceeds(referring(c.post("brief"), "order <7>")), c.proceeds(c.post("reject"))
	find := func(parent, operationID string) []*pb.Record {
		page, err := c.on(c.other).records.ListRecords(c.t.Context(), &pb.ListRecordsRequest{Parent: parent, OperationId: operationID})
		c.ok(err)
		return page.Records
	}
	testkit.Eventually(c.t, "the lapse to be listed", func() bool { return len(find("apis/-", lapsing.OperationId)) == 1 })
	same(c.t, len(find("apis/-", reported.OperationId)), 0)
	c.ok(c.abandon(reported))
	older, newer := find("apis/brief", strings.ToUpper(lapsing.OperationId))[0], find("apis/-", reported.OperationId)[0]
	same(c.t, []string{older.Reference, newer.Reference}, []string{"order <7>", ""})
	same(c.t, len(find("apis/reject", lapsing.OperationId)), 0)

	ours := func() []string {
		return slices.DeleteFunc(c.list("-", pb.RecordState_RECORD_STATE_OUTCOME_UNKNOWN, 3), func(name string) bool { return name != older.Name && name != newer.Name })
	}
	same(c.t, ours(), []string{older.Name, newer.Name})
	c.completes(lapsing, paid)
	c.ok(errorOf(c.resolve(newer, nil)))
	same(c.t, len(ours()), 0)

	c.wantRefusal(invalid("apis/- lists only the state RECORD_STATE_OUTCOME_UNKNOWN"), errorOf(c.records.ListRecords(c.t.Context(), &pb.ListRecordsRequest{Parent: "apis/-"})))
	for _, bad := range []string{"two\nlines", strings.Repeat("x", 129)} {
		c.refused(invalid("reference must be one line of at most 128 bytes"), referring(c.post("replay"), bad))
	}
}

func lookingUp(c *caller) {
	byKey := func(api string) request {
		return request{CheckAndClaimRequest: &pb.CheckAndClaimRequest{Api: "apis/" + api, Client: c.t.Name(), Key: "k"}}
	}
	held := c.proceeds(c.post("replay"))
	c.explains(byKey("replay"), 0, "IN_PROGRESS", "Refused with 409. Request is already being processed. Unless the original is settled or renewed by")
	c.ok(c.abandon(held))
	c.explains(byKey("replay"), 0, "OUTCOME_UNKNOWN", "Refused with 409.")
	_, err := c.send(c.post("replay"))
	same(c.t, onceward.From(err).OperationID, held.OperationId)
	c.completes(held, paid)
	c.explains(byKey("replay"), pb.Decision_DECISION_REPLAY, "", "Gets the stored response, with status 201.")
	c.refused(keyReused, byKey("replay"))

	_, err = c.records.Explain(c.t.Context(), byKey("scoped").CheckAndClaimRequest)
	same(c.t, refusalOf(err).field, "path")
}

func erasing(c *caller) {
	erase := func(name, etag string) (*pb.Record, error) {
		return c.records.EraseRecord(c.t.Context(), &pb.EraseRecordRequest{Name: name, Etag: etag})
	}
	r := c.post("replay")
	held := c.proceeds(r)
	running := c.explain(r).Record
	c.completes(held, paid)
	c.wantRefusal(changed, errorOf(erase(running.Name, running.Etag)))
	c.replays(r, paid)
	for range 2 {
		erased, err := erase(running.Name, "")
		if c.ok(err); erased.ResponseRetained || erased.Status != 201 {
			c.t.Fatalf("got %v", erased)
		}
		same(c.t, c.completes(held, paid).Retained, false)
		c.refused(notRetained, r)
	}
	c.wantRefusal(noRecord, errorOf(erase("apis/replay/records/"+strings.Repeat("0", 32), "")))
	c.wantRefusal(invalid("name must be apis/{id}/records/{hash}, as ListRecords gives it"), errorOf(erase("apis/replay/records/k", "")))
}

func shadowMode(c *caller) {
	api := rand.Text()
	c.apply(api, `apis: {ID: {policy: shadow}}`)
	r := c.post(api)
	held := c.proceeds(r)
	c.passes(r)
	c.completes(held, paid)
	for _, r := range []request{r, r, r.body("another"), r.noHeaders(), r.from("")} {
		c.passes(r)
	}
	for outcome, want := range map[string]int64{"proceed": 1, "in_progress": 1, "replay": 2, "key_reused": 1, "key_unresolved": 1, "policy_misconfigured": 1} {
		same(c.t, []int64{c.count(r.Api, outcome, true), c.count(r.Api, outcome, false)}, []int64{want, 0})
	}
	c.explains(r.body("another"), pb.Decision_DECISION_PASS, "KEY_REUSED", "Passes, because the policy is in shadow mode. If it were enforced: Refused with 400.")

	c.apply(api, `apis: {ID: {policy: replay}}`)
	c.replays(r, paid)
}
