package interceptor

import (
	"log/slog"
	"slices"
	"time"
)

// Defaults of the options.
const (
	DefaultMaxBodyBytes   = 16 << 20
	DefaultHandlerTimeout = 5 * time.Minute
	DefaultCheckTimeout   = 30 * time.Second
)

// Option configures a Guard, one adapter made from it, or GatewayOptions.
type Option func(*settings)

type settings struct {
	logger             *slog.Logger
	maxBodyBytes       int64
	handlerTimeout     time.Duration
	checkTimeout       time.Duration
	onSettlementFailed func(api string)
	secretHeaders      []string
	markedOnly         bool
	gatewaySecret      []byte
}

func defaultSettings() settings {
	return settings{
		logger:         slog.Default(),
		maxBodyBytes:   DefaultMaxBodyBytes,
		handlerTimeout: DefaultHandlerTimeout,
		checkTimeout:   DefaultCheckTimeout,
		secretHeaders:  credentialHeaders,
		gatewaySecret:  processSecret,
	}
}

func (s settings) with(opts []Option) settings {
	for _, opt := range opts {
		opt(&s)
	}
	return s
}

// WithLogger sets where failures are logged. The default, which nil keeps, is slog.Default().
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) {
		if logger != nil {
			s.logger = logger
		}
	}
}

// WithMaxBodyBytes sets the largest request body that is read and checked. A larger one gets
// REQUEST_TOO_LARGE. Zero or less keeps the default.
func WithMaxBodyBytes(n int64) Option {
	return func(s *settings) { setPositive(&s.maxBodyBytes, n) }
}

// WithHandlerTimeout bounds a claimed request, whose context ignores the caller's cancellation
// and deadline. Past the bound the context ends, renewal stops and the outcome is unknown. Zero
// or less keeps the default.
func WithHandlerTimeout(d time.Duration) Option {
	return func(s *settings) { setPositive(&s.handlerTimeout, d) }
}

// WithCheckTimeout bounds the wait for the service's decision, and so also a policy's wait for
// a running original. Zero or less keeps the default.
func WithCheckTimeout(d time.Duration) Option {
	return func(s *settings) { setPositive(&s.checkTimeout, d) }
}

// WithSettlementFailureHook calls hook with the API's id, once for each claim whose settlement
// failed at the first try. It must not block.
func WithSettlementFailureHook(hook func(api string)) Option {
	return func(s *settings) { s.onSettlementFailed = hook }
}

// WithSecretHeaders names more headers or metadata keys that are never sent to the service,
// beside the well-known credential and cookie headers.
func WithSecretHeaders(names ...string) Option {
	return func(s *settings) { s.secretHeaders = slices.Concat(s.secretHeaders, names) }
}

// WithMarkedMethodsOnly makes a server interceptor pass every method that does not carry the
// option (idempotency.v1.idempotent).
func WithMarkedMethodsOnly() Option {
	return func(s *settings) { s.markedOnly = true }
}

// WithGatewaySecret lets an interceptor believe a gateway in another process when it says that
// a call came from GET, PUT or DELETE. Give both the same random secret. One process needs none.
// It panics on a secret shorter than 16 bytes, which callers could guess.
func WithGatewaySecret(secret string) Option {
	if len(secret) < minGatewaySecret {
		panic("interceptor: the gateway secret must be at least 16 bytes")
	}
	return func(s *settings) { s.gatewaySecret = []byte(secret) }
}

func setPositive[T ~int64](setting *T, value T) {
	if value > 0 {
		*setting = value
	}
}
