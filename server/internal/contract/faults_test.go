package contract

import (
	"context"
	"time"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server/internal/store/storetest"
	"github.com/onceward/onceward/server/internal/testkit"
)

var unanswered = checkFailed.because("the store did not answer")

// behindRelay starts two replicas on an etcd of their own, the first behind a relay.
func (c *caller) behindRelay() (a, b *caller, link *relay) {
	etcd := storetest.StartEtcd(c.t)
	link = startRelay(c.t, etcd)
	return c.on(startReplica(c.t, link.address)), c.on(startReplica(c.t, etcd.Endpoint)), link
}

// onOwnEtcd starts a replica on an etcd that the test may stop.
func (c *caller) onOwnEtcd() (on *caller, stop, start func()) {
	etcd := storetest.StartEtcd(c.t)
	return c.on(startReplica(c.t, etcd.Endpoint)), etcd.Stop, etcd.Start
}

func (c *caller) awaitState(r request, state pb.RecordState) {
	c.t.Helper()
	testkit.Eventually(c.t, state.String(), func() bool { return c.explain(r).GetRecord().GetState() == state })
}

// awaitStore waits until a replica has found etcd again.
func (c *caller) awaitStore() {
	c.t.Helper()
	testkit.Eventually(c.t, "etcd", func() bool {
		return errorOf(c.records.Explain(c.t.Context(), c.post("reject").CheckAndClaimRequest)) == nil
	})
}

func etcdGone(c *caller) {
	c, stopEtcd, startEtcd := c.onOwnEtcd()
	r := c.post("replay")
	held := c.proceeds(r)
	stopEtcd()

	settled := make(chan error, 1)
	go func() { settled <- errorOf(c.complete(held, paid)) }()
	c.refused(checkFailed, r.key("new"))
	c.wantRefusal(unanswered, <-settled)
	testkit.Eventually(c.t, "the replica to be unready", func() bool { return !c.replica.Ready() })
	for _, r := range []request{r, c.post("open"), c.post("shadow")} {
		c.refused(checkFailed.because("this replica cannot confirm that its policies are current"), r)
	}

	startEtcd()
	c.awaitStore()
	c.completes(held, paid)
	c.replays(r, paid)
	c.proceeds(r.key("new"))
}

func etcdRestarts(c *caller) {
	c, stopEtcd, startEtcd := c.onOwnEtcd()
	short, long := c.post("reject").window(4), c.post("reject").key("long")
	c.proceeds(long)
	end := c.proceeds(short).ExpireTime.AsTime()
	time.Sleep(time.Until(end.Add(-2 * time.Second)))
	stopEtcd()
	startEtcd()
	c.awaitStore()
	c.refused(duplicate, long)
	c.newAgainAt(end, duplicate, short)
}

func resendToAnotherReplica(c *caller) {
	a, b, link := c.behindRelay()
	r := c.post("replay")
	link.commitThenCut()
	a.refused(unanswered, r.attempt("only"))
	held := b.proceeds(r.attempt("only"))
	same(c.t, held.Fence, 1)

	// A replica finishes whatever undoing it has in hand before it stops.
	link.cut.Store(false)
	c.ok(a.replica.Shutdown(context.Background()))
	b.refused(inProgress, r)
	b.completes(held, paid)
	b.replays(r, paid)
}

func unansweredIsUndone(c *caller) {
	a, b, link := c.behindRelay()
	// A caller that gives up leaves the server in the same doubt as a store that times out.
	giveUp := func(r request) {
		ctx, cancel := context.WithCancel(c.t.Context())
		defer cancel()
		ended := make(chan error, 1)
		go func() { ended <- errorOf(a.checks.CheckAndClaim(ctx, r.CheckAndClaimRequest)) }()
		testkit.Eventually(c.t, "the write", link.cut.Load)
		cancel()
		if <-ended == nil {
			c.t.Fatal("a check with no store succeeded")
		}
		testkit.Eventually(c.t, "the replica to give up", func() bool { return a.count(r.Api, "check_failed", false) == 1 })
		link.cut.Store(false)
	}

	landed := c.post("reject").attempt("")
	link.commitThenCut()
	a.refused(unanswered, landed)
	same(c.t, b.explain(landed).Record.State, pb.RecordState_RECORD_STATE_CLAIMED)
	link.cut.Store(false)
	held := a.proceeds(landed)

	late := c.post("member").attempt("")
	deliver := link.delayThenCut()
	giveUp(late)
	b.awaitState(late, pb.RecordState_RECORD_STATE_RELEASED)
	same(c.t, deliver(), false)
	same(c.t, b.proceeds(late).Fence, 1)

	takeover := c.post("freeing").attempt("")
	c.ok(b.abandon(b.proceeds(takeover)))
	link.commitThenCut()
	giveUp(takeover)
	b.awaitState(takeover, pb.RecordState_RECORD_STATE_OUTCOME_UNKNOWN)
	same(c.t, b.proceeds(takeover).Recovered, true)

	c.ok(a.replica.Shutdown(context.Background()))
	b.refused(duplicate, landed)
	b.completes(held, paid)
}

func lateWriteAfterRelease(c *caller) {
	a, b, link := c.behindRelay()
	r := c.post("reject")
	deliver := link.delayThenCut()
	ended := make(chan error, 1)
	go func() { ended <- errorOf(a.send(r.attempt("only"))) }()
	testkit.Eventually(c.t, "the write", link.cut.Load)

	c.ok(b.undo(b.proceeds(r.attempt("only"))))
	same(c.t, deliver(), false)
	link.cut.Store(false)
	if reason := refusalOf(<-ended).reason; reason != claimLost.reason && reason != checkFailed.reason {
		c.t.Errorf("the first sending got %q", reason)
	}
	b.proceeds(r)
}

func lostWriteReplies(c *caller) {
	a, b, link := c.behindRelay()
	loseReply := func() { link.onNextWrite(func(deliver func() bool) { deliver() }) }
	r := c.post("replay").attempt("")
	loseReply()
	held := a.proceeds(r)
	b.refused(inProgress, r)
	loseReply()
	c.ok(a.release(held))

	link.onNextWrite(func(func() bool) {})
	held = a.proceeds(r)
	same(c.t, held.Fence, 2)
	loseReply()
	same(c.t, a.completes(held, paid).Retained, true)
	b.replays(r, paid)

	record := b.explain(r).Record
	loseReply()
	c.ok(errorOf(a.records.EraseRecord(c.t.Context(), &pb.EraseRecordRequest{Name: record.Name, Etag: record.Etag})))
	c.ok(b.abandon(b.proceeds(r.key("resolved"))))
	loseReply()
	c.ok(errorOf(a.resolve(b.explain(r.key("resolved")).Record, paid)))
	b.replays(r.key("resolved"), paid)
}
