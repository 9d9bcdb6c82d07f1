package server

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/onceward/onceward/gen/openapi"
	"github.com/onceward/onceward/server/internal/console"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	// This is for the calls that the intake does not watch.
	readTimeout = headerTimeout + arrivalTimeout
	// A duplicate may wait a minute for its original.
	writeTimeout = 2 * time.Minute
	idleTimeout  = 2 * time.Minute
)

func (s *Server) serveHTTP() error {
	api, err := s.newREST()
	if err != nil {
		return err
	}
	metrics := s.metrics.Handler()
	mux := http.NewServeMux()
	mux.Handle("/v1/", api)
	mux.Handle("/", console.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.Ready() {
			http.Error(w, "not ready: etcd is not answering, or the server is shutting down", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.files.tokens.Bearer(r.Header.Values("Authorization")); err != nil {
			api.fail(w, r, err)
			return
		}
		metrics.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(openapi.Document)
	})

	s.http = &http.Server{
		Handler:           s.keepBrowsersOut(mux, api.fail),
		TLSConfig:         s.files.tls.Clone(),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	listener := boundConnections(s.httpListener)
	s.serve(func() error {
		if s.files.tls != nil {
			return s.http.ServeTLS(listener, "", "")
		}
		return s.http.Serve(listener)
	})
	return nil
}

// keepBrowsersOut stops a page from another origin from driving the server through its
// user's browser, directly or by pointing its own name at loopback.
func (s *Server) keepBrowsersOut(next http.Handler, fail func(http.ResponseWriter, *http.Request, error)) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		switch {
		case !s.files.demandsCredentials() && !namesLoopback(r.Host):
			fail(w, r, status.Error(codes.PermissionDenied, "with no credentials set, the Host must be localhost or a loopback address"))
		case origins.Check(r) != nil:
			fail(w, r, status.Error(codes.PermissionDenied, "cross-origin requests are refused"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func namesLoopback(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func (s *Server) stopHTTP(ctx context.Context) {
	if s.http != nil {
		if s.http.Shutdown(ctx) != nil {
			_ = s.http.Close()
		}
	} else if s.httpListener != nil {
		_ = s.httpListener.Close()
	}
}
