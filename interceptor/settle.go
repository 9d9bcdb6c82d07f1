package interceptor

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

const (
	// callTimeout bounds one settlement or renewal, and so how long it can delay a response.
	callTimeout = 5 * time.Second
	// settlementPatience is how long a failed settlement is retried.
	settlementPatience = 5 * time.Minute

	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 2 * time.Second

	// statusCancelled is what gRPC's CANCELLED maps to. The work may have been done.
	statusCancelled = 499
)

func isFinalStatus(status int) bool { return status >= 200 && status <= 599 }

// inDoubt reports whether a response with this status says nothing reliable about the work.
func (c *claim) inDoubt(status int) bool {
	if c.unknown.Load() {
		return true
	}
	return !c.notStarted.Load() && (status == statusCancelled || !isFinalStatus(status) || c.Err() != nil)
}

// frees reports whether a response with this status frees the identifier.
func (c *claim) frees(status int) bool {
	if c.inDoubt(status) {
		return false
	}
	for _, run := range c.grant.GetReleaseStatuses() {
		if int(run.GetFirst()) <= status && status <= int(run.GetLast()) {
			return true
		}
	}
	return c.notStarted.Load()
}

// settle reports the outcome, once. It returns after the first try; further tries run in the
// background, with the claim still being renewed.
func (c *claim) settle(response *pb.Response, bodyOmitted bool) {
	if c.settled.Swap(true) {
		return
	}
	status := int(response.GetStatus())
	frees := c.frees(status)
	var report *pb.CompleteRequest // nil releases
	switch {
	case c.inDoubt(status):
		report = &pb.CompleteRequest{OutcomeUnknown: true}
	case c.notStarted.Load():
	case frees:
		report = &pb.CompleteRequest{Response: &pb.Response{Status: response.GetStatus()}}
	case c.replays():
		report = &pb.CompleteRequest{Response: response, BodyOmitted: bodyOmitted}
	default:
		return // reject mode keeps a claim unless told otherwise
	}
	if report != nil {
		report.Api, report.ClaimToken = c.owner.api, c.grant.GetClaimToken()
	}

	ctx, cancel := context.WithTimeout(c.calls, callTimeout)
	err := c.send(ctx, report)
	cancel()
	if err != nil {
		c.gate.settlementFailed(c.calls, c.owner.api, err)
	}
	if isVerdict(err) {
		c.stopRenewing()
		return
	}
	c.sendInBackground(report, frees)
}

func (c *claim) sendInBackground(report *pb.CompleteRequest, frees bool) {
	guard := c.gate.guard
	if frees {
		guard.orphans.add(c.owner, 1)
	}
	guard.background(func() {
		defer c.stopRenewing()
		if frees {
			defer guard.orphans.add(c.owner, -1)
		}
		err := guard.retry(c.calls, settlementPatience, func(ctx context.Context) error { return c.send(ctx, report) })
		if err != nil {
			c.gate.logger.ErrorContext(c.calls, "idempotency settlement given up", "api", c.owner.api,
				"operationId", c.grant.GetOperationId(), "error", err)
		}
	})
}

func (c *claim) send(ctx context.Context, report *pb.CompleteRequest) error {
	guard := c.gate.guard
	if report == nil {
		return guard.releaseNotStarted(ctx, c.owner.api, c.grant.GetClaimToken())
	}
	_, err := guard.service.Complete(ctx, report)
	reason := refusal.ReasonOf(err)
	unstorable := reason == refusal.RequestInvalid || reason == refusal.RequestTooLarge || reason == refusal.StoreFull
	if unstorable && report.GetResponse() != nil {
		// "Done, response not kept" serves a retry better than a claim left to lapse.
		_, err = guard.service.Complete(ctx, &pb.CompleteRequest{
			Api: report.GetApi(), ClaimToken: report.GetClaimToken(),
			Response: &pb.Response{Status: report.GetResponse().GetStatus()}, BodyOmitted: true,
		})
	}
	return err
}

func (g *Guard) releaseNotStarted(ctx context.Context, api, token string) error {
	_, err := g.service.Release(ctx, &pb.ReleaseRequest{Api: api, ClaimToken: token, NotStarted: true})
	return err
}

func (g *gate) settlementFailed(ctx context.Context, api string, err error) {
	g.logger.WarnContext(ctx, "idempotency settlement failed", "api", api, "error", err)
	if g.onSettlementFailed != nil {
		g.onSettlementFailed(strings.TrimPrefix(api, apiPrefix))
	}
}

// retry repeats call until the service gives a verdict, patience runs out or Shutdown gives up.
func (g *Guard) retry(parent context.Context, patience time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(parent, patience)
	defer cancel()
	defer context.AfterFunc(g.lifetime, cancel)()
	for try := 0; ; try++ {
		bounded, cancelCall := context.WithTimeout(ctx, callTimeout)
		err := call(bounded)
		cancelCall()
		if isVerdict(err) || !sleep(ctx, backoff(try)) {
			return err
		}
	}
}

// backoff is the pause after a failed try, counted from zero: exponential, with jitter.
func backoff(try int) time.Duration {
	ceiling := min(firstBackoff<<min(try, 16), maxBackoff)
	return ceiling/2 + rand.N(ceiling/2)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
