package contract

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server/internal/policy"
	"github.com/onceward/onceward/server/servertest"
)

func methods(c *caller) {
	r := c.post("reject")
	for _, method := range []string{"GET", "put", "DELETE", "OPTIONS", "HEAD"} {
		c.passes(r.method(method))
		c.passes(r.method(method).noHeaders())
	}
	c.proceeds(r.method("post"))
	c.refused(duplicate, r.method("Patch"))
	for _, slip := range []string{"", "/shop.v1.Shop/Pay"} {
		c.refused(invalid("method must be the request's HTTP method, such as POST"), r.method(slip))
	}
}

func policyChoice(c *caller) {
	c.passes(c.post("open"))
	c.passes(c.post("open"))
	c.proceeds(c.post("member"))
	c.refused(duplicate, c.post("member"))
	c.proceeds(c.post("override"))
	c.refused(inProgress, c.post("override"))
}

func misconfiguration(c *caller) {
	c.refused(misconfigured.because("apis/typo does not exist"), c.post("typo"))
	c.refused(misconfigured, c.post("typo").method("GET"))
	for _, client := range []string{"", " "} {
		c.refused(misconfigured.because("client is empty; it must name the authenticated caller"), c.post("reject").from(client))
	}
	c.refused(misconfigured, c.post("reject").window(0))
	c.proceeds(c.post("reject"))
}

// timed claims a request, and checks that its window runs from that moment.
func (c *caller) timed(r request, window time.Duration) claim {
	c.t.Helper()
	sent := time.Now().Truncate(time.Millisecond)
	held := c.proceeds(r)
	if began := held.ExpireTime.AsTime().Add(-window); began.Before(sent) || began.After(time.Now()) {
		c.t.Fatalf("sent at %v with a window of %v, it ends at %v", sent, window, held.ExpireTime.AsTime())
	}
	return held
}

func grants(c *caller) {
	rejecting, replaying := c.timed(c.post("reject"), 10*time.Minute), c.timed(c.post("standard"), 24*time.Hour)
	c.timed(c.post("reject").key("own window").window(90), 90*time.Second)
	for _, held := range []claim{rejecting, replaying} {
		if id, err := uuid.Parse(held.OperationId); err != nil || id.Version() != 4 || held.Fence != 1 || held.Recovered {
			c.t.Errorf("got %v", held)
		}
		same(c.t, held.ReleaseStatuses, []*pb.StatusRange{{First: 400, Last: 498}})
	}
	same(c.t, rejecting.Hold, nil)
	same(c.t, replaying.Hold.AsDuration(), 30*time.Second)
	same(c.t, replaying.MaxResponseBytes, 256<<10)
	renewed, err := c.checks.Renew(c.t.Context(), &pb.RenewRequest{Api: replaying.api, ClaimToken: replaying.ClaimToken})
	c.ok(err)
	same(c.t, renewed.Hold.AsDuration(), 30*time.Second)
}

func identityParts(c *caller) {
	r := c.post("reject")
	c.proceeds(r)
	c.refused(duplicate, r.path("/other").body("another request"))
	c.refused(duplicate, r.header("Authorization", "Bearer refreshed"))
	c.proceeds(c.post("member"))
	c.proceeds(r.from(r.Client + "a").key("bc"))
	c.proceeds(r.from(r.Client + "ab").key("c"))
	c.proceeds(r.from(r.Client + "ab").key("bc"))
}

func windowEnds(c *caller) {
	r := c.post("second")
	first := c.timed(r, time.Second)
	second := c.newAgainAt(first.ExpireTime.AsTime(), duplicate, r)
	if second.OperationId == first.OperationId || second.Fence != 1 {
		c.t.Errorf("after the window: got %v after %v", second, first)
	}
	c.wantRefusal(claimLost, c.release(first))
}

func releaseOn(c *caller) {
	for _, policy := range []struct {
		api          string
		frees, keeps []int32
	}{
		{"reject", []int32{400, 401, 429, 498}, []int32{200, 303, 499, 500, 599}},
		{"replay", []int32{400, 401, 429, 498}, []int32{200, 303, 499, 500, 599}},
		{"servers", []int32{500, 599}, []int32{402, 499}},
		{"keeping", nil, []int32{400, 503}},
	} {
		r := c.post(policy.api)
		for _, status := range policy.frees {
			same(c.t, c.completes(c.proceeds(r), reply(status, "no")), &pb.CompleteResponse{Released: true})
		}
		c.ok(c.release(c.proceeds(r)))
		same(c.t, c.proceeds(r.body("corrected")).Fence, int64(len(policy.frees)+2))
		for _, status := range policy.keeps {
			r := r.key(fmt.Sprint(status))
			held := c.proceeds(r)
			same(c.t, c.completes(held, reply(status, "kept")), &pb.CompleteResponse{Retained: held.Hold != nil})
			if held.Hold != nil {
				c.replays(r, reply(status, "kept"))
			} else {
				c.refused(duplicate, r)
			}
		}
	}
}

func gzipped(text string) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.Bytes()
}

func limits(c *caller) {
	const limit = 16 << 20
	r := c.post("replay")
	c.refused(tooLarge("the body is over the limit of 16777216 bytes"), r.body(strings.Repeat("x", limit+1)))
	c.refused(tooLarge("the decoded body is over the limit of 16777216 bytes"),
		r.header("Content-Encoding", "gzip").bytes(gzipped(strings.Repeat("x", limit+1))))
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	c.refused(tooLarge("the JSON body is nested deeper than the limit of 1000"), r.body(nested(1001)))
	same(c.t, c.proceeds(r.body(nested(1000))).Fence, 1)
	c.proceeds(c.post("reject").body(strings.Repeat("x", limit)))
}

func (c *caller) admin() pb.PolicyServiceClient {
	return pb.NewPolicyServiceClient(servertest.Dial(c.t, c.replica))
}

// apply declares resources as a policy file does. ID stands for the id.
func (c *caller) apply(id, file string) {
	c.t.Helper()
	declared, err := policy.ParseFile("test", []byte(strings.ReplaceAll(file, "ID", id)))
	c.ok(err)
	c.ok(errorOf(c.admin().Apply(c.t.Context(), declared)))
}

func cappedAPI(c *caller) {
	api := rand.Text()
	c.apply(api, `apis: {ID: {policy: replay, maxRecords: 1}}`)
	held := c.proceeds(c.post(api))
	c.refused(storeFull("the API has reached its maxRecords of 1"), c.post(api).key("one more"))
	c.completes(held, paid)
	c.replays(c.post(api), paid)
	c.proceeds(c.post("replay"))
}

func headerEdits(c *caller) {
	id := rand.Text()
	c.apply(id, `{policies: {ID: {displayName: A}}, apis: {ID: {policy: ID}}}`)
	r := c.post(id).header("X-Order", "7").header("X-Tenant", "a").header("X-Event", "e")
	for i := range 20 {
		r = r.header(fmt.Sprint("X-Unread-", i), "x")
	}
	c.proceeds(r)
	c.refused(duplicate, r)
	// A header that was left out would make each of these pass, or make two tenants one.
	for _, settings := range []string{
		`headerName: X-Order, keyOptional: true`,
		`headerName: X-Order, keyOptional: true, partitionHeaders: [X-Tenant]`,
		`identifierSource: payload-fields, identifierFields: ["header[X-Event]"], keyOptional: true`,
	} {
		c.apply(id, `policies: {ID: {displayName: A, `+settings+`}}`)
		c.proceeds(r)
		c.refused(duplicate, r)
	}
}

func policyEdits(c *caller) {
	id := rand.Text()
	c.apply(id, `{policies: {ID: {displayName: A, window: 1h}}, apis: {ID: {policy: ID}}}`)
	rejected, replayed := c.post(id).key("first"), c.post(id).key("second")
	first := c.proceeds(rejected)

	c.apply(id, `policies: {ID: {displayName: B, mode: replay, hold: 10m, window: 2h, releaseOn: [5xx], mismatchStatus: 422}}`)
	c.refused(duplicate, rejected)
	same(c.t, c.completes(first, reply(503, "")), &pb.CompleteResponse{})
	same(c.t, c.explain(rejected).Record.ExpireTime, first.ExpireTime)
	second := c.timed(replayed, 2*time.Hour)

	c.ok(errorOf(c.admin().DeleteApi(c.t.Context(), &pb.DeleteApiRequest{Name: "apis/" + id})))
	c.ok(errorOf(c.admin().DeletePolicy(c.t.Context(), &pb.DeletePolicyRequest{Name: "policies/" + id})))
	c.refused(misconfigured, rejected)
	c.completes(second, reply(402, "declined"))

	c.apply(id, `apis: {ID: {policy: second}}`)
	c.refused(duplicate, rejected)
	c.replays(replayed, reply(402, "declined"))
	c.refused(keyReused422(), replayed.body("another"))
}
