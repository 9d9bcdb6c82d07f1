package claim

import (
	"context"
	"errors"
	"time"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/capacity"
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
	Key       store.Key
	Rules     Rules
	Window    Millis
	Attempt   Attempt
	Client    capacity.Client
	Reference string
	// Request is fingerprinted if the policy or the record is in replay mode. Nil matches any.
	Request Fingerprinter
	// MaxRecords caps the API, unless it is zero.
	MaxRecords int64
	// NeverWait answers IN_PROGRESS whatever the record's rules say.
	NeverWait bool
}

// Fingerprinter is a request under its policy.
type Fingerprinter interface {
	Fingerprint() (identity.Digest, error)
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
	c := &contender{engine: e, check: check, fingerprinted: check.Request == nil}
	c.wanted = Record{State: Running, Rules: check.Rules, Attempt: check.Attempt, Fence: 1, Client: check.Client, Reference: check.Reference}
	c.wanted.Secret, c.wanted.OperationID = newIDs()
	return c
}

// stamp starts the wanted claim's window and hold.
func (c *contender) stamp(now Millis) {
	c.wanted.ClaimedAt, c.wanted.WallOffset = now, Millis(c.engine.clock.Offset().Milliseconds())
	c.wanted.WindowEnd = now + c.check.Window
	c.wanted.HoldUntil, c.wanted.KeepUntil = now, c.wanted.WindowEnd
	c.wanted.extendHold(now)
}

func (c *contender) decide(current *Stored, now Millis) (write bool, err error) {
	if !c.fingerprinted && (c.wanted.Replay || current.Replay && current.Live(now)) {
		if c.wanted.Fingerprint, err = c.check.Request.Fingerprint(); err != nil {
			return false, err
		}
		c.fingerprinted = true
	}
	c.stamp(now)
	// A retry that overtakes the undoing of its first try is no duplicate.
	if current.State == Running && c.engine.undoer.has(current.Secret) {
		current.giveUp(now)
	}
	// The key is counted and its space is taken already, unless this is a new claim.
	isNew := !current.Live(now) || current.State == Released
	if write, err = current.check(&c.wanted, now); write && isNew {
		err = c.engine.space.Admit(c.check.Client)
	}
	return write && err == nil, err
}

func (c *contender) claim(current *Stored, now Millis) (write bool, err error) {
	if write, err = c.decide(current, now); !write {
		return false, err
	}
	if current.Revision == 0 && !c.written && c.check.MaxRecords > 0 {
		if err := c.engine.caps.Take(c.check.Key.API, c.check.MaxRecords); err != nil {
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
	// Most keys are new, and a write that loses costs more than a read only if it is tried often.
	seemsNew := !e.recent.add(check.Key) && check.MaxRecords == 0
	record, err := e.updateFrom(ctx, check.Key, store.Entry{}, seemsNew, c.claim)
	if err != nil && !check.NeverWait && record.Wait > 0 && e.mayChange(record, err) {
		record, err = c.awaitOriginal(ctx, record, err)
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
		e.undoLater(&unansweredClaim{key: check.Key, wanted: c.wanted, writtenOver: c.writtenOver})
	}
	return record, err
}

// mayHaveLanded is false if a refusal came from reading someone else's later write.
func (c *contender) mayHaveLanded(last *Stored, err error) bool {
	_, refused := errors.AsType[*refusal.Error](err)
	return !refused || last.Revision == c.writtenOver
}

// mayChange reports whether a refusal stands only while the original runs. Even another request
// under its key gets a claim if the original is released.
func (e *Engine) mayChange(original *Stored, err error) bool {
	refused, ok := errors.AsType[*refusal.Error](err)
	return ok && (refused.Reason == refusal.InProgress ||
		refused.Reason == refusal.KeyReused && original.State == Running && !original.Abandoned(e.Now()))
}

// awaitOriginal polls, since the original may be settled through any replica.
func (c *contender) awaitOriginal(ctx context.Context, record *Stored, err error) (*Stored, error) {
	e := c.engine
	until := time.Now().Add(record.Wait.Duration())
	if deadline, ok := ctx.Deadline(); ok && deadline.Add(-answerMargin).Before(until) {
		until = deadline.Add(-answerMargin)
	}
	crowded := e.waiting.Add(1) > maxWaiting
	defer e.waiting.Add(-1)
	for poll := 2 * time.Millisecond; !crowded && e.mayChange(record, err); poll = min(2*poll, longestPoll) {
		left := time.Until(until)
		if left <= 0 || e.draining.Load() || ctx.Err() != nil {
			break
		}
		store.Pause(ctx, min(poll, left))
		record, err = e.update(ctx, c.check.Key, c.claim)
	}
	return record, err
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
			err = e.caps.HasRoom(check.Key.API, check.MaxRecords)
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
