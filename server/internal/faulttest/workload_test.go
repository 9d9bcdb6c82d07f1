//go:build linux

package faulttest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/anishathalye/porcupine"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

const contendersEach = 4

var clientNames = []string{"alice", "bob"}

// workload contends for one identity after another. Each history is judged and dropped as
// soon as it is complete; only its ledger is kept, for the audit.
type workload struct {
	ctx     context.Context
	clients []pb.CheckServiceClient
	seed    uint64
	figures *figures
	started atomic.Uint64
	answers atomic.Int64
	judging atomic.Int64

	mu      sync.Mutex
	toAudit []contest
}

// contest is the requests for one identity.
type contest struct {
	number          uint64
	ledger          *ledger
	slow, anonymous bool
}

// nextContest gives each key to every API and client at about the same time.
func (w *workload) nextContest() contest {
	number := w.started.Add(1) - 1
	apis, clients := uint64(len(policies)), uint64(len(clientNames))
	key := number / apis / clients
	return contest{
		number: number, slow: key%16 == 0, anonymous: key%5 == 4,
		ledger: &ledger{policy: policies[number%apis], client: clientNames[number/apis%clients], key: fmt.Sprint("key-", key)},
	}
}

func (w *workload) newContender(of contest, seat uint64) *contender {
	random := rand.New(rand.NewPCG(w.seed, of.number<<8|seat))
	return &contender{
		ctx: w.ctx, ledger: of.ledger, random: random, slow: of.slow, anonymous: of.anonymous,
		service: &recorder{clients: w.clients, answers: &w.answers, window: of.ledger.policy.window, random: rand.New(rand.NewPCG(random.Uint64(), 0))},
	}
}

func (w *workload) contendOnce() {
	current := w.nextContest()
	var recorders []*recorder
	var contending sync.WaitGroup
	for seat := range uint64(contendersEach) {
		c := w.newContender(current, seat)
		recorders = append(recorders, c.service)
		contending.Go(c.contend)
	}
	contending.Wait()

	var all history
	for _, r := range recorders {
		r.mu.Lock() // the middleware does not wait for its last renewal
		all = append(all, r.history...)
		r.mu.Unlock()
	}
	w.judge(current, all)
}

func (w *workload) judge(c contest, h history) {
	w.judging.Add(1)
	defer w.judging.Add(-1)
	w.figures.count(h, c.ledger)
	violations := c.ledger.review(h)
	switch linearizable(c.ledger.policy, h) {
	case porcupine.Illegal:
		violations = append(violations, notLinearizable)
	case porcupine.Unknown:
		violations = append(violations, undecided)
	}
	if len(violations) > 0 {
		w.figures.violated(violations, c.ledger, h)
	} else if c.ledger.policy != quotes {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.toAudit = append(w.toAudit, c)
	}
}

// auditOnce retries one finished identity, and reports whether there was one left.
func (w *workload) auditOnce() bool {
	w.mu.Lock()
	if len(w.toAudit) == 0 {
		w.mu.Unlock()
		return false
	}
	c := w.toAudit[0]
	w.toAudit = w.toAudit[1:]
	w.mu.Unlock()

	auditor, kept, payload := w.newContender(c, contendersEach), c.ledger.acknowledged, usualPayload
	auditor.anonymous, auditor.persistent = false, true
	if kept != nil {
		payload = kept.payload
	}
	if auditor.claim(auditor.newCheck(payload)) {
		c.ledger.run(auditor.service.granted(), payload, false)
	}
	if w.ctx.Err() != nil {
		return false
	}
	h := auditor.service.history
	checks := slices.DeleteFunc(slices.Clone(h), func(op *operation) bool { return op.call != callCheck })
	last, violations := checks[len(checks)-1], c.ledger.review(h)
	if kept != nil && c.ledger.policy.replay && last.replayed != kept.response {
		violations = append(violations, lostResponse)
	}
	orphaned := last.outcome == duplicate && !c.ledger.holdsKey()
	if orphaned && !c.anonymous {
		violations = append(violations, falseDuplicate)
	}
	if len(violations) > 0 {
		w.figures.violated(violations, c.ledger, h)
	}
	w.figures.audited(c, orphaned)
	return true
}
