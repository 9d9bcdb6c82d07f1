// Package proxy guards HTTP backends that know nothing of Onceward. It routes a request, proves
// its client, and relays it with httputil.ReverseProxy under the interceptor's middleware.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/interceptor"
)

const (
	headerTimeout = 10 * time.Second
	// Longer than the usual load balancer's minute, so that the balancer closes first.
	callerIdleTimeout = 2 * time.Minute
	maxHeaderBytes    = 64 << 10
)

// Proxy is a running reverse proxy.
type Proxy struct {
	log        *slog.Logger
	server     *http.Server
	listener   net.Listener
	transports []*http.Transport

	accepting     context.Context // ends when Shutdown begins
	stopAccepting context.CancelFunc
	stop          context.CancelFunc // ends WebSockets and key refreshes
}

// Listen binds the proxy's address. It will hold at most maxHeldBytes of checked bodies at once.
func Listen(cfg *Config, guard *interceptor.Guard, maxHeldBytes int64, log *slog.Logger) (_ *Proxy, err error) {
	lifetime, stop := context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			stop()
		}
	}()
	p := &Proxy{log: log, stop: stop}
	p.accepting, p.stopAccepting = context.WithCancel(lifetime)

	routes := make([]*route, len(cfg.routes))
	for i, config := range cfg.routes {
		if routes[i], err = p.newRoute(lifetime, config, guard); err != nil {
			return nil, fmt.Errorf("proxy route %q: %w", config.prefix, err)
		}
	}
	slices.SortFunc(routes, func(a, b *route) int { return len(b.prefix.folded) - len(a.prefix.folded) })

	if p.listener, err = net.Listen("tcp", cfg.listen); err != nil {
		return nil, fmt.Errorf("cannot serve the proxy: %w", err)
	}
	p.server = &http.Server{
		Handler:           &router{routes: routes, shared: cfg.shared, bodies: bodyBudget{limit: maxHeldBytes}},
		TLSConfig:         cfg.tls.Clone(),
		BaseContext:       func(net.Listener) context.Context { return lifetime },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       callerIdleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: cfg.shared.timeouts.body},
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	return p, nil
}

// Serve runs until Shutdown, or until the listener fails.
func (p *Proxy) Serve() error {
	if p.server.TLSConfig != nil {
		return p.server.ServeTLS(p.listener, "", "")
	}
	return p.server.Serve(p.listener)
}

func (p *Proxy) newRoute(lifetime context.Context, config routeConfig, guard *interceptor.Guard) (_ *route, err error) {
	r := &route{routeConfig: config}
	transport := newTransport(&r.routeConfig)
	p.transports = append(p.transports, transport)
	r.streaming = p.forwarder(&r.routeConfig, passThrough{transport})

	options := []interceptor.Option{interceptor.WithHandlerTimeout(r.timeouts.totalOrDefault())}
	var client clientFunc
	switch r.client.kind {
	case byHeader:
		client = headerClient(r.client.header, r.trustedPeers)
	case byCertificate:
		client = certificateClient(r.client.name)
	case byFixedName:
		client = fixedClient(r.client.name, r.trustedPeers)
	case byAPIKey:
		client = apiKeyClient(r.client.header)
		options = append(options, interceptor.WithSecretHeaders(r.client.header))
	case byJWT:
		if client, err = jwtClient(lifetime, r.client.header, r.client.jwt, p.log); err != nil {
			return nil, err
		}
		options = append(options, interceptor.WithSecretHeaders(r.client.header))
	default:
		return r, nil
	}
	r.checked = guard.Middleware(r.api, client, options...)(p.forwarder(&r.routeConfig, sendOnce{transport}))
	return r, nil
}

// Addr returns the address that the proxy listens on.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Shutdown stops accepting, ends event streams, waits for running requests, then closes
// WebSockets. If ctx ends first, it drops the callers that remain.
func (p *Proxy) Shutdown(ctx context.Context) error {
	p.stopAccepting()
	err := p.server.Shutdown(ctx)
	if err != nil {
		err = errors.Join(fmt.Errorf("proxy stopped with requests running: %w", err), p.server.Close())
	}
	p.stop()
	for _, transport := range p.transports {
		transport.CloseIdleConnections()
	}
	return err
}
