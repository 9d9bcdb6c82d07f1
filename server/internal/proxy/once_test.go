package proxy_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/interceptor/refusal"
)

func TestTheUpstreamFinishesAfterTheCallerHangsUp(t *testing.T) {
	held := newGate(t)
	r := start(t, standardRoutes, held.thenCreated)
	ctx, hangUp := context.WithCancel(t.Context())
	first := inBackground(func() answer {
		return r.do(r.request(http.MethodPost, "/replay", strings.NewReader(`{"amount":5}`)).WithContext(ctx))
	})
	r.awaitRuns(1)
	hangUp()
	<-first
	r.post("/replay").refused(409, refusal.InProgress).with("Retry-After", "1")
	held.open()
	r.settled("/replay").replayed(201, "run 1")
	r.wantRuns(1)
}

// actThenDrop answers a GET, which leaves a connection to reuse, and drops it after any other.
func actThenDrop(_ http.ResponseWriter, r *http.Request, _ int) {
	if r.Method != http.MethodGet {
		panic(http.ErrAbortHandler)
	}
}

func TestARequestIsNotResentWhenAReusedConnectionBreaks(t *testing.T) {
	r := start(t, "timeouts: {idle: 1m}"+standardRoutes, actThenDrop)
	for _, path := range []string{"/replay", "/reject", "/open", "/unchecked"} {
		for _, body := range []string{"", "{}"} {
			send := func() answer {
				return r.do(r.request(http.MethodPost, path, strings.NewReader(body), "Idempotency-Key", "k"+body, "X-Idempotency-Key", "k"))
			}
			r.raw("GET "+path).is(200, "")
			runs, idle := r.runs(), r.last().RemoteAddr
			send().refused(502, refusal.OutcomeUnknown)
			if reason, guarded := bothModes[path]; guarded {
				send().refused(409, reason)
			}
			if r.wantRuns(runs + 1); r.last().RemoteAddr != idle {
				t.Errorf("%s with body %q did not end on the reused connection", path, body)
			}
		}
	}
}

func TestAConnectionClosedWhileIdleCostsNoRequest(t *testing.T) {
	r := start(t, "timeouts: {idle: 1m}"+standardRoutes, created)
	for run := 1; run <= 30; run++ {
		r.post("/replay", "Idempotency-Key", fmt.Sprint(run)).fresh(201, fmt.Sprint("run ", run))
		r.CloseClientConnections()
	}
}

func TestAResponseThatBreaksOffKeepsTheKey(t *testing.T) {
	r := start(t, standardRoutes, func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.RawQuery != "chunked" {
			w.Header().Set("Content-Length", "100")
		}
		flush(w, "half")
		panic(http.ErrAbortHandler)
	})
	r.post("/replay").refused(502, refusal.OutcomeUnknown)
	r.post("/replay").refused(409, refusal.OutcomeUnknown)
	for path, reason := range bothModes {
		if got := r.post(path+"?chunked", "Idempotency-Key", "k2"); got.err == nil && got.status != 502 {
			t.Errorf("%s: half a response passed for a whole one: %v", path, got)
		}
		r.post(path+"?chunked", "Idempotency-Key", "k2").refused(409, reason)
	}
	r.wantRuns(3)
}

func TestASlowUpstreamKeepsTheKey(t *testing.T) {
	r := start(t, "timeouts: {response: 300ms}"+standardRoutes, newGate(t).thenCreated)
	for path, reason := range bothModes {
		r.post(path).refused(504, refusal.OutcomeUnknown)
		r.post(path).refused(409, reason)
	}
	r.raw("GET /").refused(504, refusal.OutcomeUnknown)
	// This upstream does not read either, so the body never ends.
	r.do(r.request(http.MethodPost, "/replay", filler(15<<20), "Idempotency-Key", "k2")).refused(504, refusal.OutcomeUnknown)
	r.awaitRuns(4)
}

func TestTheTotalTimeoutEndsAResponseThatNeverDoes(t *testing.T) {
	r := start(t, "timeouts: {total: 2s}"+standardRoutes, func(w http.ResponseWriter, r *http.Request, _ int) {
		flush(w, "working")
		<-r.Context().Done()
	})
	if got := r.post("/replay"); got.err == nil {
		t.Errorf("got %v, want a broken response", got)
	}
	r.post("/replay").refused(409, refusal.OutcomeUnknown)
}

func TestUpstreamConnectionsAreKeptForReuse(t *testing.T) {
	const callers = 64
	rounds := []gate{newGate(t), newGate(t)}
	r := start(t, "timeouts: {idle: 1m}"+standardRoutes, func(w http.ResponseWriter, r *http.Request, run int) {
		_, _ = io.Copy(io.Discard, r.Body)
		rounds[(run-1)/callers].thenCreated(w, r, 0)
	})
	for round, held := range rounds {
		var running sync.WaitGroup
		for caller := range callers {
			running.Go(func() { r.post("/replay", "Idempotency-Key", fmt.Sprint(round, "-", caller)).fresh(201, "run 0") })
		}
		r.awaitRuns((round + 1) * callers)
		held.open()
		running.Wait()
	}
	connections := map[string]bool{}
	for _, request := range r.requests() {
		connections[request.RemoteAddr] = true
	}
	if len(connections) != callers {
		t.Errorf("two rounds of %d callers used %d connections", callers, len(connections))
	}
}
