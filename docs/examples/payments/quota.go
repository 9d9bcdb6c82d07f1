package main

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/onceward/onceward/docs/examples/payments/paymentsv1"
	"github.com/onceward/onceward/interceptor"
)

// quota limits each client's payments. One that the guard answers itself does not count.
type quota struct {
	perMinute int

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
}

func newQuota(perMinute int) *quota {
	return &quota{perMinute: perMinute, limiters: map[string]*rate.Limiter{}}
}

func (q *quota) intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if info.FullMethod != paymentsv1.PaymentService_CreatePayment_FullMethodName {
		return handler(ctx, req)
	}
	client, err := clientOf(ctx)
	if err != nil {
		return nil, err
	}
	limiter := q.limiterFor(client)
	if !limiter.Allow() {
		return nil, status.Errorf(codes.ResourceExhausted, "the quota of %d payments a minute is used up", q.perMinute)
	}
	// Taking -1 puts the token back. Reservation.Cancel does not, once the token is due.
	return handler(interceptor.OnReject(ctx, func() { limiter.AllowN(time.Now(), -1) }), req)
}

func (q *quota) limiterFor(client string) *rate.Limiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.limiters[client] == nil {
		q.limiters[client] = rate.NewLimiter(rate.Limit(q.perMinute)/60, q.perMinute)
	}
	return q.limiters[client]
}
