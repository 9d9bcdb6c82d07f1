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
	addr       string
	transports []*http.Transport
	served     chan struct{}

	accepting     context.Context // ends when Shutdown begins
	stopAccepting context.CancelFunc
	stop          context.CancelFunc // ends WebSockets and key refreshes
}

// Start binds the proxy's address and serves until Shutdown.
func Start(cfg *Config, guard *interceptor.Guard, log *slog.Logger) (_ *Proxy, err error) {
	lifetime, stop := context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			stop()
		}
	}()
	p := &Proxy{log: log, served: make(chan struct{}), stop: stop}
	p.accepting, p.stopAccepting = context.WithCancel(lifetime)

	routes := make([]*route, len(cfg.routes))
	for i, config := range cfg.routes {
		if routes[i], err = p.newRoute(lifetime, config, guard); err != nil {
			return nil, fmt.Errorf("proxy route %q: %w", config.prefix, err)
		}
	}
	slices.SortFunc(routes, func(a, b *route) int { return len(b.prefix.folded) - len(a.prefix.folded) })

	listener, err := net.Listen("tcp", cfg.listen)
	if err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	p.addr = listener.Addr().String()
	p.server = &http.Server{
		Handler:           &router{routes: routes, shared: cfg.shared},
		TLSConfig:         cfg.tls.Clone(),
		BaseContext:       func(net.Listener) context.Context { return lifetime },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       callerIdleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: cfg.shared.timeouts.body},
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go p.serve(listener, cfg.tls != nil)
	return p, nil
}

func (p *Proxy) serve(listener net.Listener, secure bool) {
	defer close(p.served)
	var err error
	if secure {
		err = p.server.ServeTLS(listener, "", "")
	} else {
		err = p.server.Serve(listener)
	}
	if !errors.Is(err, http.ErrServerClosed) {
		p.log.Error("proxy stopped serving", "error", err)
	}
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
		client = fixedClient(r.client.name)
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
func (p *Proxy) Addr() string { return p.addr }

// Shutdown stops accepting, ends event streams, waits for running requests, then closes
// WebSockets. If ctx ends first, it drops the callers that remain.
func (p *Proxy) Shutdown(ctx context.Context) error {
	p.stopAccepting()
	err := p.server.Shutdown(ctx)
	if err != nil {
		err = errors.Join(fmt.Errorf("proxy stopped with requests running: %w", err), p.server.Close())
	}
	p.stop()
	<-p.served
	for _, transport := range p.transports {
		transport.CloseIdleConnections()
	}
	return err
}
