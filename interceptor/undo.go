package interceptor

import (
	"context"
	"sync/atomic"
)

type undoKey struct{}

type undo struct {
	run     func()
	done    atomic.Bool
	earlier *undo
}

// OnReject returns a context that carries run, for an earlier interceptor or middleware to pass
// down the chain. If the guard answers the request itself, with a refusal or a replay, it calls
// run once before it answers, the latest registration first. Use it to give back a rate limit
// or quota. It is never called for a request that reaches its handler.
func OnReject(ctx context.Context, run func()) context.Context {
	earlier, _ := ctx.Value(undoKey{}).(*undo)
	return context.WithValue(ctx, undoKey{}, &undo{run: run, earlier: earlier})
}

func rollBack(ctx context.Context) {
	for u, _ := ctx.Value(undoKey{}).(*undo); u != nil; u = u.earlier {
		if u.done.CompareAndSwap(false, true) {
			u.run()
		}
	}
}
