package check

import (
	"sync/atomic"

	"github.com/onceward/onceward/interceptor/refusal"
)

// admission bounds the calls and the bytes in flight, and refuses the excess at once.
type admission struct {
	maxCalls, maxBytes int64
	calls, bytes       atomic.Int64
}

// enter must be followed by leave, unless it fails.
func (a *admission) enter(size int) error {
	calls, bytes := a.calls.Add(1), a.bytes.Add(int64(size))
	// A call that is alone gets in whatever its size, or it could never succeed.
	if calls > a.maxCalls || bytes > a.maxBytes && calls > 1 {
		a.leave(size)
		return refusal.New(refusal.Overloaded, "")
	}
	return nil
}

func (a *admission) leave(size int) {
	a.calls.Add(-1)
	a.bytes.Add(-int64(size))
}
