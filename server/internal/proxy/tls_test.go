package proxy_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/testkit"
)

type certificate struct{ cert, key string }

func newCertificate(t *testing.T, name string) (c certificate) {
	c.cert, c.key = testkit.SelfSigned(t, name)
	return c
}

func (c certificate) yaml() string { return fmt.Sprintf("cert: %q, key: %q", c.cert, c.key) }

// trusting presents c, unless it is the zero value, and trusts the peer.
func (c certificate) trusting(t *testing.T, peer certificate) *tls.Config {
	config, err := server.TLS{CertFile: c.cert, KeyFile: c.key, CAFile: peer.cert}.ForClient()
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func (r *rig) useTLS(config *tls.Config) {
	r.url = "https://" + r.server.ProxyAddr()
	r.caller.Transport = &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true}
}

func TestACertificateNamesTheClient(t *testing.T) {
	own, alice, renewed, bob := newCertificate(t, "proxy"), newCertificate(t, "alice"), newCertificate(t, "alice"), newCertificate(t, "bob")
	var authorities []byte
	for _, holder := range []certificate{alice, renewed, bob} {
		text, _ := os.ReadFile(holder.cert)
		authorities = append(authorities, text...)
	}
	r := start(t, fmt.Sprintf(`
tls: {%s, clientCA: %q}
routes:
  - {prefix: /, upstream: UPSTREAM, api: replay, client: {certificate: commonName}}
  - {prefix: /mesh, upstream: UPSTREAM, api: replay, client: {certificate: uri}}
`, own.yaml(), testkit.WriteFile(t, "ca.pem", string(authorities))), created)
	as := func(holder certificate, path string) answer {
		r.useTLS(holder.trusting(t, own))
		return r.post(path)
	}

	if got := as(alice, "/").fresh(201, "run 1"); got.proto != "HTTP/2.0" {
		t.Errorf("the proxy spoke %s", got.proto)
	}
	wantHeaders(t, r.last().Header, "X-Forwarded-Proto", "https")
	as(renewed, "/").replayed(201, "run 1")
	r.wantClient("certificate:commonname:alice")
	as(bob, "/").fresh(201, "run 2")
	as(certificate{}, "/").unproven("certificate is required")
	as(alice, "/mesh").unproven("exactly one uri")
	if got := as(newCertificate(t, "alice"), "/"); got.err == nil {
		t.Errorf("a certificate from no known authority got %v", got)
	}
	r.wantRuns(2)
}

// startWithTLS has TLS on both sides, and a backend that demands the proxy's certificate.
func startWithTLS(t *testing.T, upstream *backend) (*rig, *tls.Config) {
	own, theirs := newCertificate(t, "proxy"), newCertificate(t, "backend")
	upstream.TLS = theirs.trusting(t, own)
	upstream.TLS.ClientAuth, upstream.TLS.ClientCAs = tls.RequireAndVerifyClientCert, upstream.TLS.RootCAs
	upstream.TLS.NextProtos = map[bool][]string{false: {"http/1.1"}, true: {"h2", "http/1.1"}}[upstream.EnableHTTP2]
	upstream.StartTLS()
	r := startBefore(t, upstream, fmt.Sprintf(`
tls: {%s}
timeouts: {idle: 1m, connect: 30s}
routes:
  - {prefix: /, upstream: UPSTREAM, api: replay, client: {fixed: shop}, upstreamTLS: {ca: %[2]q, %[1]s}}
  - {prefix: /distrusted, upstream: UPSTREAM, api: replay, client: {fixed: shop}}
  - {prefix: /misnamed, upstream: UPSTREAM, api: replay, client: {fixed: shop}, upstreamTLS: {ca: %[2]q, serverName: other.example}}
`, own.yaml(), theirs.cert), server.Config{})
	trust := certificate{}.trusting(t, own)
	r.useTLS(trust.Clone())
	return r, trust
}

func TestTLSOnBothSides(t *testing.T) {
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(proto, func(t *testing.T) {
			upstream := newBackend(t, func(w http.ResponseWriter, r *http.Request, run int) {
				switch r.URL.Path {
				case "/live":
					echoMessages(w, r, run)
				case "/drop":
					actThenDrop(w, r, run)
				default:
					fmt.Fprint(w, r.Proto, " ", r.RequestURI, " ")
					_, _ = io.Copy(w, r.Body)
				}
			})
			upstream.EnableHTTP2 = proto == "HTTP/2.0"
			r, trust := startWithTLS(t, upstream)
			r.post("/distrusted").refused(502, refusal.UpstreamNotReached)
			r.post("/misnamed").refused(502, refusal.UpstreamNotReached)
			r.post("/a%2Fb?c").fresh(200, proto+` /a%2Fb?c {"amount":5}`)
			r.do(r.request(http.MethodPost, "/", nil, "Idempotency-Key", "k2")).fresh(200, proto+" / ")

			r.do(r.request(http.MethodPost, "/drop", nil, "Idempotency-Key", "k3")).refused(502, refusal.OutcomeUnknown)
			r.do(r.request(http.MethodPost, "/drop", nil, "Idempotency-Key", "k3")).refused(409, refusal.OutcomeUnknown)
			r.wantRuns(3)
			wantEcho(t, r.webSocket(&websocket.Dialer{TLSClientConfig: trust}, "/live"), "hello")
		})
	}
}

func TestAHandshakeThatTimesOutFreesTheKey(t *testing.T) {
	silent := newBackend(t, created) // it listens, but is never started
	silent.URL = "https://" + silent.Listener.Addr().String()
	r := startBefore(t, silent, "timeouts: {connect: 200ms}"+standardRoutes, server.Config{})
	r.post("/reject").refused(504, refusal.UpstreamNotReached)
	r.post("/reject").refused(504, refusal.UpstreamNotReached)
}

// serveFrames is an HTTP/2 server that lets answer decide the fate of each whole request.
func serveFrames(conn net.Conn, answer func(frames *http2.Framer, stream uint32)) {
	_, _ = io.ReadFull(conn, make([]byte, len(http2.ClientPreface)))
	frames := http2.NewFramer(conn, conn)
	_ = frames.WriteSettings()
	for {
		frame, err := frames.ReadFrame()
		if err != nil {
			return
		}
		if data, ok := frame.(*http2.DataFrame); ok && data.StreamEnded() {
			answer(frames, data.StreamID)
		}
	}
}

func TestAnHTTP2RequestIsResentOnlyIfTheUpstreamDisownsIt(t *testing.T) {
	reset := func(code http2.ErrCode) func(*http2.Framer, uint32) error {
		return func(frames *http2.Framer, stream uint32) error { return frames.WriteRSTStream(stream, code) }
	}
	goAway := func(frames *http2.Framer, _ uint32) error { return frames.WriteGoAway(0, http2.ErrCodeNo, nil) }
	for name, c := range map[string]struct {
		fail               func(*http2.Framer, uint32) error
		failures, wantSent int32
		status, thenStatus int
	}{
		"refused once":   {reset(http2.ErrCodeRefusedStream), 1, 2, 204, 204},
		"going away":     {goAway, 1, 2, 204, 204},
		"always refused": {reset(http2.ErrCodeRefusedStream), 8, 9, 502, 204},
		"protocol error": {reset(http2.ErrCodeProtocol), 1, 1, 502, 409},
	} {
		t.Run(name, func(t *testing.T) {
			var sent atomic.Int32
			answer := func(frames *http2.Framer, stream uint32) {
				if sent.Add(1) <= c.failures {
					_ = c.fail(frames, stream)
					return
				}
				var block bytes.Buffer
				_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: ":status", Value: "204"})
				_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true})
			}
			upstream := newBackend(t, created)
			upstream.EnableHTTP2 = true
			upstream.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
				"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) { serveFrames(conn, answer) },
			}
			r, _ := startWithTLS(t, upstream)
			if first, retry := r.post("/"), r.post("/"); first.status != c.status || retry.status != c.thenStatus || sent.Load() != c.wantSent {
				t.Errorf("got %v, then %v, after %d sends; want %d, then %d, after %d", first, retry, sent.Load(), c.status, c.thenStatus, c.wantSent)
			}
		})
	}
}
