package proxy

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/interceptor/refusal"
)

const (
	// A body up to this size is outside the budget, so large uploads cannot starve payments.
	unmeteredBytes = 64 << 10
	// The middleware holds a checked body, and so does sendOnce.
	copiesHeld = 2
)

// bodyBudget bounds the bytes of the checked bodies that are in memory at once.
type bodyBudget struct {
	limit int64
	held  atomic.Int64
}

// meteredBody is charged once it has proved large, so a Content-Length alone reserves nothing.
// It then pays for its whole length, so that a crowd does not fill the budget with halves.
type meteredBody struct {
	io.ReadCloser
	budget *bodyBudget
	caller *callerWriter

	read, charged int64
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	due := copiesHeld*max(b.read, b.caller.request.ContentLength) - b.charged
	if b.read <= unmeteredBytes || due == 0 {
		return n, err
	}
	b.charged += due
	// A body that is alone gets in whatever its size, or it could never succeed.
	if held := b.budget.held.Add(due); held > max(b.budget.limit, b.charged) {
		b.refund()
		refused := refusal.New(refusal.Overloaded, "too many large requests are running")
		b.caller.refuse(refused)
		return n, refused
	}
	return n, err
}

func (b *meteredBody) refund() {
	b.budget.held.Add(-b.charged)
	b.charged = 0
}

// pacedBody renews the body timeout at each read, so an unchecked upload may take any time as
// long as it keeps moving.
type pacedBody struct {
	io.ReadCloser
	mu     sync.Mutex
	caller *callerWriter // nil after the body or the handler has ended
}

func (b *pacedBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	if b.caller != nil {
		b.caller.allowForBody()
	}
	b.mu.Unlock()
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.stopPacing()
	}
	return n, err
}

func (b *pacedBody) running() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.caller != nil
}

// stopPacing is needed because the transport reads on its own goroutine, past both ends.
func (b *pacedBody) stopPacing() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.caller = nil
}
