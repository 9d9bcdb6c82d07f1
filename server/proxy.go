package server

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/server/internal/proxy"
)

// proxyCheckTimeout leaves room for the longest wait that a policy can ask for.
const proxyCheckTimeout = time.Minute + interceptor.DefaultCheckTimeout

func (s *Server) serveProxy() (err error) {
	// An API may be created later, and a deleted one must not keep every replica from starting.
	for _, api := range s.files.proxy.APIs() {
		if binding, err := s.catalog.Lookup(api); err != nil {
			s.log.Error("a proxy route's API cannot be used, so its POST and PATCH requests are refused", "api", api, "error", err)
		} else if binding.Policy == nil {
			s.log.Warn("a proxy route's API has no policy, so its requests pass unchecked", "api", api)
		}
	}
	s.proxyGuard = interceptor.NewGuard(s.CheckClient(), interceptor.WithLogger(s.log),
		interceptor.WithMaxBodyBytes(int64(s.cfg.MaxBodyBytes)), interceptor.WithCheckTimeout(proxyCheckTimeout))
	if s.proxy, err = proxy.Listen(s.files.proxy, s.proxyGuard, int64(s.cfg.MaxInFlightBytes), s.log); err == nil {
		s.serve(s.proxy.Serve)
	}
	return err
}

// ProxyAddr returns the proxy's bound address, or "" if there is no proxy.
func (s *Server) ProxyAddr() string {
	if s.proxy == nil {
		return ""
	}
	return s.proxy.Addr()
}

func (s *Server) stopProxy(ctx context.Context) {
	if s.proxy == nil {
		return
	}
	if err := errors.Join(s.proxy.Shutdown(ctx), s.proxyGuard.Shutdown(ctx)); err != nil {
		s.log.Warn("proxied requests were still running at the end of the drain; their keys stay held", "error", err)
	}
}
