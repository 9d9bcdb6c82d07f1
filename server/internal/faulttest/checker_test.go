//go:build linux

package faulttest

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// A rare history takes over a minute, under the race detector on a busy machine.
const checkTimeout = 5 * time.Minute

// checker asks porcupine for an order of a history's answered calls that the model allows.
//
// An unanswered call is no step of that order. Before each step, any that were sent by then
// may take effect, or not. That keeps the search small however many there are.
type checker struct {
	policy *policy
	began  time.Time
	// uncertain holds the calls that may have had an effect which their outcome does not show.
	uncertain history
}

func linearizable(p *policy, h history) porcupine.CheckResult {
	c := &checker{policy: p, began: slices.MinFunc(h, func(a, b *operation) int { return a.sent.Compare(b.sent) }).sent}
	var steps []porcupine.Operation
	for _, op := range h {
		c.noteIfUncertain(op)
		if op.outcome != unanswered {
			steps = append(steps, porcupine.Operation{
				Input: op, Call: int64(op.sent.Sub(h[0].sent)), Return: int64(op.answered.Sub(h[0].sent)),
			})
		}
	}
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return possible{record{}: deadlines{}} },
		Step: func(state, input, _ any) (bool, any) {
			next := c.step(state.(possible), input.(*operation))
			return len(next) > 0, next
		},
		Equal: func(a, b any) bool { return maps.Equal(a.(possible), b.(possible)) },
	}, steps, checkTimeout)
}

// possible is the states that the model could be in. Those that differ only in their
// deadlines are one entry, with the earliest.
type possible map[record]deadlines

// add reports whether the state is news.
func (p possible) add(r record) bool {
	earliest := r.deadlines
	r.deadlines = deadlines{}
	known, found := p[r]
	if found {
		earliest = deadlines{min(earliest.holdEnds, known.holdEnds), min(earliest.windowEnds, known.windowEnds), min(earliest.attemptEnds, known.attemptEnds)}
	}
	p[r] = earliest
	return !found || earliest != known
}

func (p possible) list() (states []record) {
	for r, earliest := range p {
		r.deadlines = earliest
		states = append(states, r)
	}
	return states
}

// noteIfUncertain also takes two kinds of answered call. If the store's reply is lost, a replica
// reads again, and by then another client may have claimed what the call freed, or taken over
// what it claimed.
func (c *checker) noteIfUncertain(op *operation) {
	switch {
	case op.call == callRenew:
		// It only delays what the model never demands.
	case op.outcome == unanswered:
		sentBefore := func(other *operation) bool {
			return other.outcome == unanswered && other.request == op.request && other.sent.Before(op.sent)
		}
		if !slices.ContainsFunc(c.uncertain, sentBefore) {
			c.uncertain = append(c.uncertain, op)
		}
	case op.call == callCheck && momentOf(op.answered) >= momentOf(op.sent.Add(hold)), op.call != callCheck && op.outcome == claimLost:
		c.uncertain = append(c.uncertain, op)
	}
}

// step returns the states in which the model could be after giving op's answer.
func (c *checker) step(from possible, op *operation) possible {
	next := possible{}
	for _, before := range c.reachable(from, op).list() {
		for after, outcome := range c.answers(before, op, momentOf(op.answered)) {
			fits := outcome == op.outcome
			if fits && outcome == proceed {
				after, fits = after.told(op.grant)
			} else if fits && outcome == replay {
				fits = after.response == op.replayed
			}
			if fits {
				next.add(after)
			}
		}
	}
	return next
}

// reachable adds the states to which uncertain calls could have led before op.
func (c *checker) reachable(from possible, op *operation) possible {
	reached, queue := maps.Clone(from), from.list()
	add := func(r record) {
		if reached.add(r) {
			queue = append(queue, r)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		r := queue[0]
		for _, other := range c.uncertain {
			if other.sent.After(op.answered) || other.outcome != unanswered && other.answered.Before(op.sent) {
				continue
			}
			for after := range c.answers(r, other, momentOf(op.answered)) {
				if after != r {
					add(after)
				}
			}
		}
		if r.phase == running && r.attempt == "" && r.token == "" {
			undone, _ := release(r, c.began) // by the replica, since no resend can learn of this claim
			add(undone)
		}
	}
	return reached
}

// answers yields what the model may answer, for each deadline that may have passed by now.
func (c *checker) answers(r record, op *operation, now moment) iter.Seq2[record, string] {
	views := []record{r}
	if r.phase != absent && now >= r.windowEnds {
		views = append(views, record{})
	}
	if op.call == callCheck && r.attempt != "" && now >= r.attemptEnds {
		expired := r
		expired.attempt = ""
		views = append(views, expired)
	}
	return func(yield func(record, string) bool) {
		for _, view := range views {
			for _, lapsed := range []bool{false, now >= r.holdEnds} {
				after, outcome := c.policy.apply(view, op, lapsed)
				if after == view {
					after = r // seeing that a deadline has passed writes nothing
				}
				if !yield(after, outcome) {
					return
				}
				if outcome != inProgress {
					break // the only answer that a lapse changes
				}
			}
		}
	}
}
