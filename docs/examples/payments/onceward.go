package main

import (
	"context"
	"errors"
	"os"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/pipeline"
	"github.com/onceward/onceward/server"
)

const embeddedPolicies = `
policies:
  payments: {displayName: Payments, mode: replay}
apis:
  payments: {policy: payments}
`

// connect returns a client of the server at addr, or of an embedded one if addr is empty.
func connect(ctx context.Context, addr string) (checks pb.CheckServiceClient, disconnect func() error, err error) {
	if addr != "" {
		conn, err := dial(addr)
		if err != nil {
			return nil, nil, err
		}
		client := pipeline.NewClient(conn)
		return client, func() error {
			client.Close()
			return conn.Close()
		}, nil
	}

	// The demo forgets its payments when it stops, so it forgets their keys too. A real
	// service keeps this folder.
	dataDir, err := os.MkdirTemp("", "onceward-payments-")
	if err != nil {
		return nil, nil, err
	}
	embedded, err := server.Start(ctx, server.Config{DataDir: dataDir, Policies: []byte(embeddedPolicies)})
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(dataDir))
	}
	return embedded.CheckClient(), func() error {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		return errors.Join(embedded.Shutdown(ctx), os.RemoveAll(dataDir))
	}, nil
}
