package main

import (
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/onceward/onceward/docs/examples/payments/paymentsv1"
	"github.com/onceward/onceward/interceptor"
)

var currencyCode = regexp.MustCompile(`^[A-Za-z]{3}$`)

// ledger keeps payments in memory. It has no duplicate detection of its own.
type ledger struct {
	paymentsv1.UnimplementedPaymentServiceServer

	mu       sync.Mutex
	byClient map[string][]*paymentsv1.Payment
}

func newLedger() *ledger {
	return &ledger{byClient: map[string][]*paymentsv1.Payment{}}
}

func (l *ledger) CreatePayment(ctx context.Context, req *paymentsv1.CreatePaymentRequest) (*paymentsv1.Payment, error) {
	client, err := clientOf(ctx)
	if err != nil {
		return nil, err
	}
	// These are 400s, which free the key: the corrected request may use it again.
	switch {
	case req.GetAmount() < 1:
		return nil, status.Error(codes.InvalidArgument, "amount must be at least 1")
	case !currencyCode.MatchString(req.GetCurrency()):
		return nil, status.Error(codes.InvalidArgument, "currency must be a three-letter code")
	case strings.TrimSpace(req.GetCustomerId()) == "":
		return nil, status.Error(codes.InvalidArgument, "customerId is required")
	}

	// A real service sends the operation id to its payment provider as that call's key.
	id := rand.Text()
	if claim, ok := interceptor.ClaimFromContext(ctx); ok {
		id = claim.OperationID
	}
	payment := &paymentsv1.Payment{
		Id: id, Amount: req.GetAmount(), Currency: strings.ToUpper(req.GetCurrency()), CustomerId: req.GetCustomerId(),
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byClient[client] = append(l.byClient[client], payment)
	return payment, nil
}

func (l *ledger) ListPayments(ctx context.Context, _ *paymentsv1.ListPaymentsRequest) (*paymentsv1.ListPaymentsResponse, error) {
	client, err := clientOf(ctx)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return &paymentsv1.ListPaymentsResponse{Payments: slices.Clone(l.byClient[client])}, nil
}
