package claim

import (
	"context"
	"errors"
	"time"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/identity"
	"github.com/onceward/onceward/server/internal/store"
)

const (
	// Beyond this many, a duplicate is told IN_PROGRESS at once.
	maxWaiting  = 1024
	longestPoll = 50 * time.Millisecond
	// A waiting duplicate is answered this long before its caller's deadline.
	answerMargin = 200 * time.Millisecond
)

// Check is one request for a claim.
type Check struct {
	Key     store.Key
	Rules   Rules
	Window  Millis
	Attempt Attempt
	// Request is fingerprinted if the policy or the record is in replay mode.
	Request *identity.Request
	// MaxRecords caps the API, unless it is zero.
	MaxRecords int64
	// NeverWait answers IN_PROGRESS whatever the record's rules say.
	NeverWait bool
}

// contender carries one Check through its reads and writes.
type contender struct {
	engine        *Engine
	check         *Check
	wanted        Record
	fingerprinted bool
	// written says that a write may be on its way, to replace the revision writtenOver.
	written     bool
	writtenOver int64
}

func (e *Engine) contend(check *Check) *contender {
	c := &contender{engine: e, check: check, wanted: Record{State: Running, Rules: check.Rules, Attempt: check.Attempt, Fence: 1}}
	c.wanted.Secret, c.wanted.OperationID = newIDs()
	return c
}

func (c *contender) decide(current *Stored, now Millis) (write bool, err error) {
	if !c.fingerprinted && (c.wanted.Replay || current.Replay && current.Live(now)) {
		if c.wanted.Fingerprint, err = identity.Fingerprint(c.check.Request); err != nil {
			return false, err
		}
		c.fingerprinted = true
	}
	c.wanted.ClaimedAt, c.wanted.WindowEnd = now, now+c.check.Window
	c.wanted.HoldUntil, c.wanted.KeepUntil = now, c.wanted.WindowEnd
	c.wanted.extendHold(now)
	if current.State == Running {
		// A retry that overtakes the undoing of its first try is no duplicate.
		if _, untold := c.engine.unanswered.Load(current.Secret); untold {
			current.undo(now)
		}
	}
	// The key is counted and its space is taken already, unless this is a new claim.
	isNew := !current.Live(now) || current.State == Released
	if write, err = current.check(&c.wanted, now); write && isNew && !c.engine.store.Usage().TakesClaims() {
		return false, refusal.New(refusal.StoreFull, "new claims are refused until windows end or the quota is raised")
	}
	return write, err
}

func (c *contender) claim(current *Stored, now Millis) (write bool, err error) {
	if write, err = c.decide(current, now); !write {
		return false, err
	}
	if current.Revision == 0 && !c.written && c.check.MaxRecords > 0 {
		if err := c.engine.takePlace(c.check.Key.API, c.check.MaxRecords); err != nil {
			return false, err
		}
	}
	c.written, c.writtenOver = true, current.Revision
	if current.Replay && current.Secret.equal(c.wanted.Secret) {
		c.engine.holds.watch(current.Secret, current.Key, current.HoldUntil)
	}
	return true, nil
}

// Claim returns a Running record, which is the caller's to settle, or a Completed one to replay.
func (e *Engine) Claim(ctx context.Context, check *Check) (*Stored, error) {
	c := e.contend(check)
	record, err := e.update(ctx, check.Key, c.claim)
	if err != nil && !check.NeverWait && record.Wait > 0 && isInProgress(err) {
		record, err = c.awaitOriginal(ctx, record)
	}
	if !c.written {
		return record, err
	}
	if !record.Secret.equal(c.wanted.Secret) {
		e.holds.forget(c.wanted.Secret)
	} else if err == nil {
		e.holds.follow(record)
	}
	if err == nil {
		err = ctx.Err()
	}
	// With an attempt id, a resend to another replica may hold this very claim.
	if err != nil && check.Attempt == (Attempt{}) && c.mayHaveLanded(record, err) {
		c.undoLater()
	}
	return record, err
}

// mayHaveLanded is false if a refusal came from reading someone else's later write.
func (c *contender) mayHaveLanded(last *Stored, err error) bool {
	_, refused := errors.AsType[*refusal.Error](err)
	return !refused || last.Revision == c.writtenOver
}

func isInProgress(err error) bool {
	refused, ok := errors.AsType[*refusal.Error](err)
	return ok && refused.Reason == refusal.InProgress
}

// awaitOriginal polls, since the original may be settled through any replica.
func (c *contender) awaitOriginal(ctx context.Context, record *Stored) (*Stored, error) {
	e := c.engine
	until := time.Now().Add(record.Wait.Duration())
	if deadline, ok := ctx.Deadline(); ok && deadline.Add(-answerMargin).Before(until) {
		until = deadline.Add(-answerMargin)
	}
	crowded := e.waiting.Add(1) > maxWaiting
	defer e.waiting.Add(-1)
	var err error = refusal.New(refusal.InProgress, "")
	for poll := 2 * time.Millisecond; !crowded && isInProgress(err); poll = min(2*poll, longestPoll) {
		left := time.Until(until)
		if left <= 0 || e.draining.Load() || ctx.Err() != nil {
			break
		}
		sleep(ctx, min(poll, left))
		record, err = e.update(ctx, c.check.Key, c.claim)
	}
	return record, err
}

// undoLater frees a claim that nobody was told of, or its retry would be a "duplicate" of a
// request that never ran.
func (c *contender) undoLater() {
	e := c.engine
	giveUp := func() {
		e.log.Error("an unanswered claim could not be undone, and may stay until its window ends", "api", c.check.Key.API)
	}
	secret := c.wanted.Secret
	e.unanswered.Store(secret, true)
	started := e.inBackground(func() {
		// A read from before the undoing may still be on its way to its check.
		defer func() { time.AfterFunc(patience, func() { e.unanswered.Delete(secret) }) }()
		for Now() < c.wanted.KeepUntil {
			_, err := e.update(e.life, c.check.Key, c.undo)
			if err == nil {
				return
			}
			if e.life.Err() != nil || errors.Is(err, ErrUnreadable) {
				giveUp()
				return
			}
			sleep(e.life, 4*retryPause)
		}
	})
	if !started {
		giveUp()
	}
}

func (c *contender) undo(current *Stored, now Millis) (write bool, err error) {
	switch {
	case current.Live(now) && current.Secret.equal(c.wanted.Secret):
		return current.release(true, now)
	case current.Revision != c.writtenOver:
		return false, nil
	case !current.Live(now):
		current.Record = c.wanted
		current.State, current.Fence = Released, 0
	}
	// The write has not landed. Any write of our own makes its compare fail if it comes late.
	return true, nil
}

// Preview returns the live record, if there is one, and what Claim would answer. It writes nothing.
func (e *Engine) Preview(ctx context.Context, check *Check) (*Stored, pb.Decision, error) {
	var found *Stored
	c := e.contend(check)
	decided, err := e.update(ctx, check.Key, func(current *Stored, now Millis) (bool, error) {
		if before := *current; before.Live(now) {
			found = &before
		}
		write, err := c.decide(current, now)
		if write && current.Revision == 0 && check.MaxRecords > 0 {
			err = e.hasPlace(check.Key.API, check.MaxRecords)
		}
		return false, err
	})
	switch {
	case err != nil:
		return found, pb.Decision_DECISION_UNSPECIFIED, err
	case decided.State == Completed:
		return found, pb.Decision_DECISION_REPLAY, nil
	default:
		return found, pb.Decision_DECISION_PROCEED, nil
	}
}
