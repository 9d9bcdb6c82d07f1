// Payments is a small gRPC and REST service, under a quota, that Onceward guards.
//
//	go run ./docs/examples/payments [--server ADDR] [--http-addr ADDR] [--grpc-addr ADDR]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/reflection"

	"github.com/onceward/onceward/docs/examples/payments/paymentsv1"
	"github.com/onceward/onceward/interceptor"
)

const shutdownTimeout = 10 * time.Second

func main() {
	server := flag.String("server", "", "gRPC `address` of an Onceward server with the API payments (default: embed one)")
	httpAddr := flag.String("http-addr", "127.0.0.1:8080", "`address` to serve REST on")
	grpcAddr := flag.String("grpc-addr", "127.0.0.1:9090", "`address` to serve gRPC on")
	perMinute := flag.Int("quota", 100, "payments a client may make in a minute")
	flag.Parse()
	if flag.NArg() > 0 || *perMinute < 1 {
		log.Fatal("payments takes only flags, and --quota must be at least 1")
	}

	httpListener, err := net.Listen("tcp", *httpAddr)
	if err != nil {
		log.Fatalf("--http-addr: %v", err)
	}
	grpcListener, err := net.Listen("tcp", *grpcAddr)
	if err != nil {
		log.Fatalf("--grpc-addr: %v", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := serve(ctx, *server, *perMinute, httpListener, grpcListener); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, server string, perMinute int, httpListener, grpcListener net.Listener) (err error) {
	checks, disconnect, err := connect(ctx, server)
	if err != nil {
		return fmt.Errorf("connect to Onceward: %w", err)
	}
	defer func() { err = errors.Join(err, disconnect()) }()

	guard := interceptor.NewGuard(checks)
	grpcServer := grpc.NewServer(grpc.ChainUnaryInterceptor(
		authenticate,
		newQuota(perMinute).intercept,
		guard.UnaryServerInterceptor("payments", clientOf), // last
	))
	paymentsv1.RegisterPaymentServiceServer(grpcServer, newLedger())
	reflection.Register(grpcServer)

	// The gateway dials the gRPC server, so that REST calls pass through its interceptors.
	conn, err := dial(grpcListener.Addr().String())
	if err != nil {
		return err
	}
	defer conn.Close()
	mux := runtime.NewServeMux(interceptor.GatewayOptions()...)
	if err := paymentsv1.RegisterPaymentServiceHandler(ctx, mux, conn); err != nil {
		return err
	}
	httpServer := &http.Server{Handler: http.MaxBytesHandler(mux, 1<<20), ReadHeaderTimeout: 10 * time.Second}

	failed := make(chan error, 2)
	go func() { failed <- grpcServer.Serve(grpcListener) }()
	go func() { failed <- httpServer.Serve(httpListener) }()
	log.Printf("payments: REST on http://%s, gRPC on %s", httpListener.Addr(), grpcListener.Addr())
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	// The servers stop first, then the guard, and Onceward last.
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, grpcServer.Stop)()
	err = errors.Join(err, httpServer.Shutdown(ctx))
	grpcServer.GracefulStop()
	return errors.Join(err, guard.Shutdown(ctx))
}

func dial(addr string) (*grpc.ClientConn, error) {
	return grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
}
