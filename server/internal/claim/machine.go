package claim

import (
	"net/http"

	"github.com/onceward/onceward/interceptor/refusal"
)

// AttemptHonouredFor is how long a resent check gets its claim again.
const AttemptHonouredFor Millis = 60_000

// Each transition changes the record in place, and reports whether it must be written.

// check decides a request. wanted is the claim that it would get were the identity new.
// With no error the record is then either Running, and the caller's, or Completed.
func (r *Record) check(wanted *Record, now Millis) (write bool, err error) {
	if !r.Live(now) {
		*r = *wanted
		return true, nil
	}
	resent := r.Secret.equal(wanted.Secret) ||
		wanted.Attempt != Attempt{} && wanted.Attempt == r.Attempt && now < r.ClaimedAt+AttemptHonouredFor
	switch {
	case r.State == Released && resent:
		return false, refusal.New(refusal.ClaimLost, "this attempt was released; send each request with a fresh attemptId")
	case r.State == Released:
		r.reclaim(wanted, now)
		return true, nil
	case r.Replay && r.Fingerprint != wanted.Fingerprint:
		refused := refusal.New(refusal.KeyReused, "")
		if r.Mismatch422 {
			refused.HTTPStatus = http.StatusUnprocessableEntity
		}
		return false, refused
	case r.State == Running && resent:
		// The answer promises a whole hold, so one that has run down is topped up.
		return r.HoldUntil-now < r.Hold*2/3 && r.extendHold(now), nil
	case !r.Replay:
		return false, refusal.New(refusal.DuplicateRequest, "")
	case r.State == Completed && len(r.Response) == 0:
		return false, refusal.New(refusal.ResponseNotRetained, "")
	case r.State == Completed:
		return false, nil
	case !r.Abandoned(now):
		return false, refusal.New(refusal.InProgress, "")
	case r.RetryAbandoned && !resent:
		r.State, r.Secret, r.Attempt, r.ClaimedAt = Running, wanted.Secret, wanted.Attempt, now
		r.Fence, r.Recovered, r.OperationUsed = r.Fence+1, true, true
		return r.extendHold(now), nil
	default:
		return false, refusal.New(refusal.OutcomeUnknown, "")
	}
}

func (r *Record) reclaim(wanted *Record, now Millis) {
	freed := *r
	*r = *wanted
	r.Fence = freed.Fence + 1
	if freed.OperationUsed && now < freed.WindowEnd {
		r.OperationID, r.OperationUsed = freed.OperationID, true
		r.Recovered = freed.Recovered && r.RetryAbandoned
	}
}

// extendHold reports whether there is a hold to extend.
func (r *Record) extendHold(now Millis) bool {
	if r.Replay {
		r.HoldUntil = now + r.Hold
		r.KeepUntil = max(r.KeepUntil, r.HoldUntil)
	}
	return r.Replay
}

func (r *Record) ownedBy(secret Secret, now Millis) error {
	switch {
	case !r.Live(now):
		return refusal.New(refusal.ClaimLost, "no live claim has this token")
	case !r.Secret.equal(secret):
		return refusal.New(refusal.ClaimLost, "the claim has another owner")
	}
	return nil
}

func settledOtherwise() error {
	return refusal.New(refusal.ClaimLost, "the claim is already settled otherwise")
}

func (r *Record) renew(now Millis) (write bool, err error) {
	if r.State != Running {
		return false, settledOtherwise()
	}
	return r.extendHold(now), nil
}

// complete leaves the response to the caller, which adds it if the record became Completed.
func (r *Record) complete(status int, now Millis) (write bool, err error) {
	frees := r.ReleaseOn.has(status)
	switch {
	case r.State == Completed && r.Status == status:
		return false, nil
	case r.State == Released && frees && (r.Status == status || r.Status == 0):
		return false, nil
	case r.State != Running && r.State != Unknown:
		return false, settledOtherwise()
	case frees:
		// After a server error the provider may have acted, so the retry must use the same id.
		r.OperationUsed = status >= http.StatusInternalServerError || r.OperationUsed && turnedAway(status)
		r.State, r.Status = Released, status
	default:
		r.State, r.Status = Completed, status
		r.extendHold(now)
	}
	return true, nil
}

// turnedAway reports whether a status says "not now", and so nothing of what an earlier run did.
// Were it to retire an inherited operation id, the provider would charge the next retry afresh.
func turnedAway(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout,
		http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return false
}

func (r *Record) abandon(now Millis) (write bool, err error) {
	switch r.State {
	case Unknown:
		return false, nil
	case Running:
		r.State = Unknown
		r.extendHold(now)
		r.HoldUntil = now
		return true, nil
	default:
		return false, settledOtherwise()
	}
}

func (r *Record) release(notStarted bool, now Millis) (write bool, err error) {
	switch {
	case r.State == Released || r.State == HandedBack:
		return false, nil
	case r.State != Running:
		return false, settledOtherwise()
	case notStarted:
		r.undo(now)
	default:
		r.State, r.OperationUsed = Released, false
	}
	return true, nil
}

// undo leaves a Running record as its claim found it: abandoned, or free.
func (r *Record) undo(now Millis) {
	if r.State = Released; r.Recovered {
		r.State, r.HoldUntil = HandedBack, now
	}
}

// resolve is an operator's settlement: a status if the request ran, zero if it did not.
func (r *Record) resolve(status int, newSecret Secret, now Millis) bool {
	if unsettled := r.Abandoned(now) || r.State == Running && !r.Replay; !unsettled {
		return false
	}
	r.Secret, r.Status, r.OperationUsed = newSecret, status, false
	if r.State = Released; status != 0 {
		r.State = Completed
		r.extendHold(now)
	}
	return true
}
