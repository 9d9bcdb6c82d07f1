package main

import (
	"context"
	"crypto/rand"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/onceward/onceward/docs/examples/payments/paymentsv1"
	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/interceptor/pipeline"
)

// grpcWorkers is what Onceward's own gRPC server keeps.
const grpcWorkers = 256

// endless is the context of every measured call, to any system.
var endless = context.Background()

func dial(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

func (r *rig) dial(address string) (*grpc.ClientConn, error) {
	conn, err := dial(address)
	if err == nil {
		r.atStop(func() { _ = conn.Close() })
	}
	return conn, err
}

// shared is a workload whose callers share one client.
func shared(call caller) *workload {
	return &workload{connect: func() (caller, error) { return call, nil }}
}

func expect(duplicate, refused bool) error {
	if duplicate != refused {
		return fmt.Errorf("the request was a duplicate: %t; it was refused as one: %t", duplicate, refused)
	}
	return nil
}

// transport is a way to reach CheckService.
type transport func(*rig, *grpc.ClientConn) pb.CheckServiceClient

func unary(_ *rig, conn *grpc.ClientConn) pb.CheckServiceClient {
	return pb.NewCheckServiceClient(conn)
}

func pipelined(r *rig, conn *grpc.ClientConn) pb.CheckServiceClient {
	client := pipeline.NewClient(conn)
	r.atStop(client.Close)
	return client
}

func checkOf(api, key string) *pb.CheckAndClaimRequest {
	return &pb.CheckAndClaimRequest{
		Api: "apis/" + api, Client: clientName, Method: "POST", Path: "/orders",
		Headers: map[string]string{keyHeader: key}, AttemptId: rand.Text(),
	}
}

// claims asks for claims in reject mode. Each adjustment may change a request.
func (r *rig) claims(address string, via transport, adjust ...func(*pb.CheckAndClaimRequest, int64)) (*workload, error) {
	conn, err := r.dial(address)
	if err != nil {
		return nil, err
	}
	client := via(r, conn)
	return shared(func(serial int64, duplicate bool) error {
		request := checkOf(rejectAPI, keyOf(serial))
		for _, change := range adjust {
			change(request, serial)
		}
		answer, err := client.CheckAndClaim(endless, request)
		if err != nil && !interceptor.IsDuplicate(err) {
			return err
		}
		return expect(duplicate, answer.GetDecision() != pb.Decision_DECISION_PROCEED)
	}), nil
}

// payments calls the shop through the gRPC interceptor.
func (r *rig) payments(app addresses) (*workload, error) {
	conn, err := r.dial(app.GRPC)
	if err != nil {
		return nil, err
	}
	client := paymentsv1.NewPaymentServiceClient(conn)
	w := shared(func(serial int64, _ bool) error {
		paid, err := client.CreatePayment(metadata.AppendToOutgoingContext(endless, keyHeader, keyOf(serial)),
			&paymentsv1.CreatePaymentRequest{Amount: serial, Currency: "EUR", CustomerId: "cus_4QFJOjw2pOmAGJ"})
		if err == nil && paid.Amount != serial {
			return fmt.Errorf("paid %d, and got the answer for %d", serial, paid.Amount)
		}
		return err
	})
	w.runs = app.runs
	return w, nil
}
