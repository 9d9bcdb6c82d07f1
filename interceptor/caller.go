package interceptor

import (
	"context"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/onceward/onceward/interceptor/refusal"
)

// DefaultMaxAttempts is how often a client sends one logical call.
const DefaultMaxAttempts = 10

// maxRetryAfter is the longest that a client waits on a server's advice. Past it, it gives up.
const maxRetryAfter = time.Minute

// ClientOption configures UnaryClientInterceptor or NewTransport.
type ClientOption func(*caller)

// WithKeyHeader names the header or metadata key that carries the key. By default it is sent as
// both Idempotency-Key and X-Idempotency-Key, the defaults of the two modes.
func WithKeyHeader(name string) ClientOption {
	return func(c *caller) { c.keyHeaders = []string{name} }
}

// WithKeyField makes the client interceptor also put the key in this string field, such as
// "request_id", of each request that has it and leaves it empty. The caller's message is not
// changed.
func WithKeyField(name string) ClientOption {
	return func(c *caller) { c.keyField = protoreflect.Name(name) }
}

// WithMaxAttempts bounds the sends of one logical call. One turns retries off.
func WithMaxAttempts(n int) ClientOption {
	return func(c *caller) { c.maxAttempts = n }
}

// caller is what the two clients share: one key for a logical call, and when to send it again.
type caller struct {
	keyHeaders  []string
	keyField    protoreflect.Name
	maxAttempts int
}

func newCaller(opts []ClientOption) *caller {
	c := &caller{keyHeaders: []string{"Idempotency-Key", "X-Idempotency-Key"}, maxAttempts: DefaultMaxAttempts}
	for _, opt := range opts {
		opt(c)
	}
	return c
}

// key returns the key that the application set under any of the names, or a new one.
func (c *caller) key(values func(name string) []string) string {
	for _, name := range c.keyHeaders {
		if own := values(name); len(own) > 0 {
			return own[0]
		}
	}
	return uuid.NewString()
}

// again waits out the pause after an attempt, counted from one, and reports whether to make
// another. lost says that the attempt got no answer; otherwise err is the answer.
func (c *caller) again(ctx context.Context, attempt int, lost bool, err error) bool {
	if attempt >= c.maxAttempts || ctx.Err() != nil || !lost && !IsRetryable(err) {
		return false
	}
	var advised time.Duration
	if refused := refusal.From(err); refused != nil {
		advised = refused.RetryAfter
	}
	pause := advised + backoff(attempt-1)
	// The last answer tells the application more than an expired deadline would.
	if deadline, ok := ctx.Deadline(); advised > maxRetryAfter || ok && time.Until(deadline) < pause {
		return false
	}
	return sleep(ctx, pause)
}
