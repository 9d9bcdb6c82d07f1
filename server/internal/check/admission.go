package check

import (
	"sync/atomic"

	"github.com/onceward/onceward/interceptor/refusal"
)

// SmallBytes is the size up to which a call takes no share of the bytes in flight, so that
// large calls cannot keep it out.
const SmallBytes = 32 << 10

// Shares adds up the bytes that large calls hold.
type Shares struct{ held atomic.Int64 }

// Resize changes one call's share, unless that takes the sum past limit. A call that is alone
// gets in whatever its size, or it could never succeed.
func (s *Shares) Resize(from, to, limit int64) bool {
	if from, to = shareOf(from), shareOf(to); from == to {
		return true
	}
	if all := s.held.Add(to - from); to > from && all > max(limit, to) {
		s.held.Add(from - to)
		return false
	}
	return true
}

// HasRoom reports whether a new call of this size would get in now.
func (s *Shares) HasRoom(size, limit int64) bool {
	return shareOf(size) == 0 || s.held.Load()+size <= max(limit, size)
}

func shareOf(size int64) int64 {
	if size <= SmallBytes {
		return 0
	}
	return size
}

// admission bounds the calls and the bytes in flight, and refuses the excess at once.
type admission struct {
	maxCalls, maxBytes int64
	calls              atomic.Int64
	bytes              Shares
}

// enter must be followed by leave, unless it fails.
func (a *admission) enter(size int) error {
	if a.calls.Add(1) > a.maxCalls || !a.bytes.Resize(0, int64(size), a.maxBytes) {
		a.calls.Add(-1)
		return refusal.New(refusal.Overloaded, "")
	}
	return nil
}

func (a *admission) leave(size int) {
	a.calls.Add(-1)
	a.bytes.Resize(int64(size), 0, a.maxBytes)
}
