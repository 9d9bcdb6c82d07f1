package proxy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/onceward/onceward/interceptor/refusal"
)

func echo(w http.ResponseWriter, r *http.Request, _ int) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s %q %v %q", r.Method, r.RequestURI, r.Header.Values("Content-Length"), r.TransferEncoding, body)
	if sum := r.Trailer.Get("Checksum"); sum != "" {
		fmt.Fprint(w, " ", sum)
	}
}

func TestTheUpstreamGetsTheRequestIntact(t *testing.T) {
	r := start(t, standardRoutes, echo)
	const target = "/replay/a%2Fb/%7e;v=1?b=2;c&a=%zz&a=+"
	r.answerOn(r.dial(head("PATCH "+target, "X-Client-Id: alice", "Idempotency-Key: k1", "Content-Length: 3", "Cookie: a=b",
		"X-Many: 1", "X-Many: 2", "Connection: X-Hop, Idempotency-Key, X-Client-Id", "X-Hop: 1")+"\x00\xff\n")).
		fresh(200, `PATCH `+target+` ["3"] [] "\x00\xff\n"`)
	wantHeaders(t, r.last().Header, "Cookie", "a=b", "X-Many", "1|2", "X-Hop", "", "Idempotency-Key", "k1", "X-Client-Id", "alice",
		"User-Agent", "", "Accept-Encoding", "", "X-Forwarded-For", "127.0.0.1", "X-Forwarded-Proto", "http")
	if host := r.last().Host; host != "shop.example" {
		t.Errorf("Host is %q, want the caller's", host)
	}
}

func TestACheckedBodyGoesOutWithItsLength(t *testing.T) {
	r := start(t, standardRoutes, echo)
	for i, framing := range []struct{ header, body, want string }{
		{"X-No-Body: 1", "", `["0"] [] ""`},
		{"Transfer-Encoding: chunked", "0\r\n\r\n", `["0"] [] ""`},
		{"Transfer-Encoding: chunked", "1\r\na\r\n1\r\nb\r\n0\r\n\r\n", `["2"] [] "ab"`},
		{"Transfer-Encoding: chunked\r\nTrailer: Checksum", "1\r\na\r\n0\r\nChecksum: 97\r\n\r\n", `[] [chunked] "a" 97`},
	} {
		r.answerOn(r.dial(head("POST /replay", "X-Client-Id: alice", fmt.Sprint("Idempotency-Key: ", i), framing.header)+framing.body)).
			fresh(200, "POST /replay "+framing.want)
	}
	r.post("/replay", "Expect", "100-continue").fresh(200, `POST /replay ["12"] [] "{\"amount\":5}"`)
}

func TestOnlyTheProxyStatesTheClaim(t *testing.T) {
	r := start(t, standardRoutes, created)
	forged := []string{
		"Idempotency-Operation-Id", "forged", "Idempotency_Operation_Id", "forged", "Idempotency-Fence", "9", "Idempotency.Fence", "9",
		"Idempotency-Recovered", "true", "X-Original-Url", "/replay",
	}
	r.post("/replay", append(forged, "Connection", "Idempotency-Operation-Id")...).fresh(201, "run 1")
	sent := r.last().Header
	wantHeaders(t, sent, "Idempotency-Fence", "1", "Idempotency-Recovered", "false", "Idempotency_Operation_Id", "", "Idempotency.Fence", "")
	if err := uuid.Validate(strings.Join(sent["Idempotency-Operation-Id"], "|")); err != nil {
		t.Errorf("the operation id is %q: %v", sent["Idempotency-Operation-Id"], err)
	}

	for _, unclaimed := range [][2]string{{"GET", "/replay"}, {"POST", "/open"}, {"POST", "/unchecked"}} {
		r.do(r.request(unclaimed[0], unclaimed[1], nil, forged...))
		for name := range r.last().Header {
			if strings.HasPrefix(name, "Idempotency") && name != "Idempotency-Key" || name == "X-Original-Url" {
				t.Errorf("%v: %s reached the upstream", unclaimed, name)
			}
		}
	}
	r.wantRuns(4)
}

func TestATakeoverKeepsTheOperationID(t *testing.T) {
	r := start(t, standardRoutes, func(w http.ResponseWriter, r *http.Request, run int) {
		if run == 1 {
			panic(http.ErrAbortHandler)
		}
		created(w, r, run)
	})
	r.post("/takeover").refused(502, refusal.OutcomeUnknown)
	operationID := r.last().Header.Get("Idempotency-Operation-Id")
	r.post("/takeover").fresh(201, "run 2")
	wantHeaders(t, r.last().Header, "Idempotency-Operation-Id", operationID, "Idempotency-Fence", "2", "Idempotency-Recovered", "true")
	if !strings.Contains(r.log.String(), "operationId="+operationID) {
		t.Errorf("the log does not name the operation that was in doubt:\n%s", r.log)
	}
}

func TestForwardingHeadersCountOnlyFromTrustedPeers(t *testing.T) {
	r := start(t, standardRoutes+"  - {prefix: /edge, upstream: UPSTREAM, unchecked: true, rewriteHost: true, trustedPeers: 192.0.2.1}", created)
	claims := []string{"X-Forwarded-For: 192.0.2.7", "X-Forwarded-Proto: https", "X-Forwarded-Host: pay.example", "Forwarded: for=192.0.2.7"}
	r.raw("GET /", claims...)
	wantHeaders(t, r.last().Header, "X-Forwarded-For", "192.0.2.7, 127.0.0.1", "X-Forwarded-Proto", "https",
		"X-Forwarded-Host", "pay.example", "Forwarded", "for=192.0.2.7")
	r.raw("GET /edge", claims...)
	wantHeaders(t, r.last().Header, "X-Forwarded-For", "127.0.0.1", "X-Forwarded-Proto", "http", "X-Forwarded-Host", "shop.example", "Forwarded", "")
	if host := r.last().Host; host != r.Listener.Addr().String() {
		t.Errorf("with rewriteHost, Host is %q", host)
	}
}
