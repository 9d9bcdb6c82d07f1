package interceptor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

const (
	// attemptLifetime is how long the service honours an attempt id.
	attemptLifetime = time.Minute
	// An outage turns every request into an unanswered check. The earliest are the ones that
	// can have landed, so later ones are dropped once this much memory is held.
	maxUnansweredBytes = 64 << 20
	// unansweredOverhead stands for the goroutine and context of one unanswered check.
	unansweredOverhead = 16 << 10
)

var errTooManyUnanswered = errors.New("too many unanswered checks are pending")

type owner struct{ api, client string }

func ownerOf(request *pb.CheckAndClaimRequest) owner {
	return owner{request.GetApi(), request.GetClient()}
}

// orphans tracks the claims that this guard is still trying to free.
type orphans struct {
	unansweredBytes atomic.Int64
	total           atomic.Int64 // spares the usual request the lock
	mu              sync.Mutex
	byOwner         map[owner]int
}

func (o *orphans) add(who owner, delta int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byOwner == nil {
		o.byOwner = map[owner]int{}
	}
	if o.byOwner[who] += delta; o.byOwner[who] == 0 {
		delete(o.byOwner, who)
	}
	o.total.Add(int64(delta))
}

func (o *orphans) has(who owner) bool {
	if o.total.Load() == 0 {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.byOwner[who] > 0
}

// freeUnanswered settles a check whose handler will not run: it resends the check to learn the
// claim's token, and releases the claim.
func (g *gate) freeUnanswered(calls context.Context, request *pb.CheckAndClaimRequest) {
	orphans, who := &g.guard.orphans, ownerOf(request)
	size := int64(proto.Size(request)) + unansweredOverhead
	if held := orphans.unansweredBytes.Add(size); held > maxUnansweredBytes && held > size {
		orphans.unansweredBytes.Add(-size)
		g.settlementFailed(calls, who.api, errTooManyUnanswered)
		return
	}
	orphans.add(who, 1)
	g.guard.background(func() {
		defer orphans.unansweredBytes.Add(-size)
		defer orphans.add(who, -1)
		var answer *pb.CheckAndClaimResponse
		err := g.guard.retry(calls, attemptLifetime, func(ctx context.Context) (err error) {
			answer, err = g.guard.service.CheckAndClaim(ctx, request)
			return err
		})
		if isVerdict(err) {
			if answer.GetDecision() != pb.Decision_DECISION_PROCEED {
				return
			}
			err = g.guard.retry(calls, settlementPatience, func(ctx context.Context) error {
				return g.guard.releaseNotStarted(ctx, who.api, answer.GetClaimToken())
			})
		}
		if err != nil {
			g.settlementFailed(calls, who.api, err)
		}
	})
}
