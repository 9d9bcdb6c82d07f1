package main

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEmbedded(t *testing.T) { exercise(t, "") }

func TestWithServer(t *testing.T) { exercise(t, servertest.Start(t, embeddedPolicies).GRPCAddr()) }

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func exercise(t *testing.T, server string) {
	const quota = 2
	httpListener, grpcListener := listen(t), listen(t)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() {
		defer httpListener.Close()
		stopped <- serve(ctx, server, quota, httpListener, grpcListener)
	}()
	defer func() {
		stop()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	}()

	send := func(method, client, key, body string, want int) string {
		t.Helper()
		request, _ := http.NewRequest(method, "http://"+httpListener.Addr().String()+"/v1/payments", strings.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+client)
		request.Header.Set("Idempotency-Key", key)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		answer, _ := io.ReadAll(response.Body)
		if response.StatusCode != want {
			t.Fatalf("%s as %q with key %q: %d %s, want %d", method, client, key, response.StatusCode, answer, want)
		}
		return string(answer)
	}
	const payment = `{"amount":1200,"currency":"EUR","customerId":"c1"}`

	send(http.MethodPost, "", "one", payment, http.StatusUnauthorized)
	first := send(http.MethodPost, "alice", "one", payment, http.StatusOK)
	for range 2 * quota {
		if again := send(http.MethodPost, "alice", "one", payment, http.StatusOK); again != first {
			t.Errorf("the retry got %s, want %s", again, first)
		}
		send(http.MethodPost, "alice", "", payment, http.StatusBadRequest)
	}
	send(http.MethodPost, "alice", "two", payment, http.StatusOK)
	send(http.MethodPost, "alice", "three", payment, http.StatusTooManyRequests)
	send(http.MethodPost, "bob", "one", `{"amount":0}`, http.StatusBadRequest)
	send(http.MethodPost, "bob", "one", payment, http.StatusOK)

	for client, want := range map[string]int{"alice": 2, "bob": 1} {
		var list struct{ Payments []json.RawMessage }
		if err := json.Unmarshal([]byte(send(http.MethodGet, client, "", "", http.StatusOK)), &list); err != nil || len(list.Payments) != want {
			t.Errorf("%s has %d payments (%v), want %d", client, len(list.Payments), err, want)
		}
	}
}
