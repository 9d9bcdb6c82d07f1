package interceptor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

// Claim is what a handler may know about its right to run.
type Claim struct {
	// OperationID is random, and survives a takeover and a 5xx release. Pass it on as the
	// payment provider's key, or store it under a unique constraint.
	OperationID string
	// Fence starts at 1 and rises each time the identifier changes hands within a window.
	Fence int64
	// Recovered says that an earlier run was abandoned, and its work may have happened.
	Recovered bool
}

type claimKey struct{}

// ClaimFromContext returns the claim of the request being handled. There is none for a request
// that passed unchecked.
func ClaimFromContext(ctx context.Context) (Claim, bool) {
	c, ok := ctx.Value(claimKey{}).(*claim)
	if !ok {
		return Claim{}, false
	}
	return Claim{OperationID: c.grant.GetOperationId(), Fence: c.grant.GetFence(), Recovered: c.grant.GetRecovered()}, true
}

// MarkOutcomeUnknown says that the handler cannot tell whether its work happened. The claim is
// kept whatever status follows, and no response is stored. Call it before writing the status.
// It does nothing for an unchecked request.
func MarkOutcomeUnknown(ctx context.Context) {
	if c, ok := ctx.Value(claimKey{}).(*claim); ok {
		c.unknown.Store(true)
	}
}

// MarkNotStarted says that the handler did nothing at all, so the claim is undone whatever
// status follows and a retry runs. Call it before writing the status. MarkOutcomeUnknown
// overrides it. It does nothing for an unchecked request.
func MarkNotStarted(ctx context.Context) {
	if c, ok := ctx.Value(claimKey{}).(*claim); ok {
		c.notStarted.Store(true)
	}
}

// renewalsPerHold lets a claim survive one lost renewal.
const renewalsPerHold = 3

// claim is one request's claim, from PROCEED to its settlement. It is also the handler's context.
type claim struct {
	context.Context
	cancel context.CancelFunc

	gate  *gate
	calls context.Context // the parent of every call to the service
	owner owner
	grant *pb.CheckAndClaimResponse

	unknown    atomic.Bool
	notStarted atomic.Bool
	settled    atomic.Bool // the outcome is decided, though the service may not know it yet

	mu      sync.Mutex
	renewal *time.Timer // nil in reject mode and once renewal has stopped
}

func (g *gate) newClaim(caller, calls context.Context, request *pb.CheckAndClaimRequest, grant *pb.CheckAndClaimResponse) *claim {
	c := &claim{gate: g, calls: calls, owner: ownerOf(request), grant: grant}
	c.Context, c.cancel = context.WithTimeout(context.WithoutCancel(caller), g.handlerTimeout)
	if c.replays() {
		c.mu.Lock()
		c.renewal = time.AfterFunc(c.hold()/renewalsPerHold, c.renew)
		c.mu.Unlock()
	}
	return c
}

func (c *claim) Value(key any) any {
	switch key.(type) {
	case claimKey:
		return c
	case undoKey:
		// This request runs, so a refusal of one that its handler makes must not refund it.
		return nil
	}
	return c.Context.Value(key)
}

func (c *claim) hold() time.Duration { return c.grant.GetHold().AsDuration() }

// replays reports whether the policy is in replay mode.
func (c *claim) replays() bool { return c.hold() > 0 }

// end follows the handler, however it left. A claim not settled by now has an unknown outcome.
func (c *claim) end() {
	if !c.settled.Load() {
		c.unknown.Store(true)
		c.settle(nil, false)
	}
	c.cancel()
	c.gate.guard.leave()
}

func (c *claim) renew() {
	overdue := c.Err() != nil && !c.settled.Load()
	c.mu.Lock()
	if c.renewal == nil || overdue || c.gate.guard.lifetime.Err() != nil {
		c.mu.Unlock()
		return
	}
	// Scheduled first, so that a call that hangs does not hold up the next.
	c.renewal.Reset(c.hold() / renewalsPerHold)
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(c.calls, min(c.hold(), callTimeout))
	defer cancel()
	_, err := c.gate.guard.service.Renew(ctx, &pb.RenewRequest{Api: c.owner.api, ClaimToken: c.grant.GetClaimToken()})
	if refusal.ReasonOf(err) == refusal.ClaimLost {
		c.stopRenewing()
	}
	if err != nil && !c.settled.Load() {
		c.gate.logger.WarnContext(ctx, "idempotency claim not renewed", "api", c.owner.api, "error", err)
	}
}

func (c *claim) stopRenewing() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.renewal != nil {
		c.renewal.Stop()
		c.renewal = nil
	}
}
