package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/proxy"
)

func (s *Server) serveProxy() (err error) {
	for _, api := range s.files.proxy.APIs() {
		binding, err := s.catalog.Lookup(api)
		if err != nil {
			return fmt.Errorf("%s: %s", s.cfg.ProxyFile, refusal.From(err).Cause)
		}
		if binding.Policy == nil {
			s.log.Warn("a proxy route's API has no policy, so its requests pass unchecked", "api", api)
		}
	}
	s.proxyGuard = interceptor.NewGuard(s.CheckClient(),
		interceptor.WithLogger(s.log), interceptor.WithMaxBodyBytes(int64(s.cfg.MaxBodyBytes)))
	s.proxy, err = proxy.Start(s.files.proxy, s.proxyGuard, s.log)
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
