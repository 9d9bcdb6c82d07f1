package server_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/testkit"
)

const laneBytes = 1 << 20

// fillLane leaves one stalled call holding the whole of its method's lane. Two cannot both
// fit, so the refusal of either shows that the other has its share.
func fillLane(t *testing.T, l listenerUnderLoad, method string) {
	t.Helper()
	first, second := l.stall(method, laneBytes, laneBytes-1), l.stall(method, laneBytes, laneBytes-1)
	var err error
	select {
	case err = <-first:
	case err = <-second:
	}
	// Over HTTP/1 a client that is still sending may see the connection close instead.
	if _, closed := errors.AsType[*net.OpError](err); !closed {
		mustRefuse(t, err, refusal.Overloaded)
	}
}

func TestSlowSendersKeepOutOnlyLargeCallsOfTheirOwnKind(t *testing.T) {
	testkit.Slow(t)
	overBothListeners(t, server.Config{MaxInFlightBytes: laneBytes}, func(t *testing.T, l listenerUnderLoad) {
		large := strings.Repeat("a", laneBytes)
		mustProceed(t, l, freshCheck("header", large)) // alone, whatever its size
		testkit.Eventually(t, "a large check to be refused", func() bool {
			fillLane(t, l, "CheckAndClaim")
			_, err := l.CheckAndClaim(t.Context(), freshCheck("header", large))
			return refusal.ReasonOf(err) == refusal.Overloaded
		})
		claim := mustProceed(t, l, freshCheck("replay", large[:30<<10]))
		if out, err := l.Complete(t.Context(), completionOf("replay", claim, []byte(large[:200<<10]))); !out.GetRetained() {
			t.Fatalf("a completion gave %v and %v", out, err)
		}
	})
}

func TestPipelineMessagesAreBoundedApartFromChecks(t *testing.T) {
	l := grpcUnderLoad(t, startForLoad(t, server.Config{MaxInFlightBytes: laneBytes}))
	mustRefuse(t, <-l.stall("Pipeline", 17<<20+1, 1), refusal.RequestTooLarge)
	fillLane(t, l, "Pipeline")
	mustProceed(t, l, freshCheck("header", strings.Repeat("a", laneBytes/2)))
}

func TestAShareIsReturnedWhenItsSenderLeaves(t *testing.T) {
	s := startForLoad(t, server.Config{MaxInFlightBytes: laneBytes})
	for _, connect := range []func(*testing.T, *server.Server) listenerUnderLoad{grpcUnderLoad, restUnderLoad} {
		t.Run("senders", func(t *testing.T) { fillLane(t, connect(t, s), "CheckAndClaim") })
		l := connect(t, s)
		testkit.Eventually(t, "the lane to empty", func() bool {
			_, err := l.CheckAndClaim(t.Context(), freshCheck("header", strings.Repeat("a", laneBytes)))
			return err == nil
		})
	}
}

func TestACrowdOfStalledCallsKeepsNoSmallCallOut(t *testing.T) {
	testkit.Slow(t)
	l := grpcUnderLoad(t, startForLoad(t, server.Config{}))
	const kept, excess = 4096, 50
	answers := make(chan error, kept+excess)
	for range kept + excess {
		go func() { answers <- <-l.stall("CheckAndClaim", 100, 1) }()
	}
	for range excess {
		mustRefuse(t, <-answers, refusal.Overloaded)
	}
	mustProceed(t, l, freshCheck("header", ""))
}

func TestSilentConnectionsMakeWayForNewOnes(t *testing.T) {
	testkit.Slow(t)
	overBothListeners(t, server.Config{}, func(t *testing.T, l listenerUnderLoad) {
		dial := func() net.Conn {
			conn, err := net.Dial("tcp", l.address)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = conn.Close() })
			return conn
		}
		oldest := dial()
		time.Sleep(1200 * time.Millisecond)
		for range 4095 {
			dial()
		}
		mustProceed(t, l, freshCheck("header", ""))
		// Its place has gone already, so this does not wait for the header timeout.
		_ = oldest.SetReadDeadline(time.Now().Add(2 * time.Second))
		if _, err := io.Copy(io.Discard, oldest); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the oldest connection is still open")
		}
	})
}

func TestChecksBeyondTheLimitAreRefusedWhileSettlementsGoOn(t *testing.T) {
	const limit, excess = 4, 36
	overBothListeners(t, server.Config{MaxInFlight: limit}, func(t *testing.T, l listenerUnderLoad) {
		in := freshCheck("patient", "")
		claim := mustProceed(t, l, in)
		answers := make(chan error, limit+excess)
		for range limit + excess {
			go func() {
				_, err := l.CheckAndClaim(context.WithoutCancel(t.Context()), in)
				answers <- err
			}()
		}
		for range excess {
			mustRefuse(t, <-answers, refusal.Overloaded)
		}
		if _, err := l.Complete(t.Context(), completionOf("patient", claim, nil)); err != nil {
			t.Fatal(err)
		}
		for range limit {
			if err := <-answers; err != nil {
				t.Fatalf("a waiting duplicate got %v", err)
			}
		}
		if out, err := l.CheckAndClaim(t.Context(), in); out.GetDecision() != pb.Decision_DECISION_REPLAY {
			t.Fatalf("after the crowd: %v and %v", out, err)
		}
	})
}

func TestADecodedBodyCountsAtItsDecodedSize(t *testing.T) {
	client := startForLoad(t, server.Config{MaxInFlightBytes: laneBytes}).CheckClient()
	in := gzippedCheck(jsonOfSize(laneBytes*2/3, "a"))
	in.Api = "apis/patient"
	claim := mustProceed(t, client, in)
	answers := make(chan error, 2)
	for range 2 {
		go func() {
			_, err := client.CheckAndClaim(t.Context(), in)
			answers <- err
		}()
	}
	mustRefuse(t, <-answers, refusal.Overloaded)
	withdrawn := gzippedCheck(jsonOfSize(laneBytes*2/3, "c"))
	withdrawn.AttemptId = "withdrawn"
	_, err := client.Release(t.Context(), &pb.ReleaseRequest{Api: withdrawn.Api, Check: withdrawn})
	mustRefuse(t, err, refusal.Overloaded)
	mustProceed(t, client, gzippedCheck("1"))
	if _, err := client.Complete(t.Context(), completionOf("patient", claim, nil)); err != nil {
		t.Fatal(err)
	}
	if err := <-answers; err != nil {
		t.Fatalf("the duplicate that got in: %v", err)
	}
	mustProceed(t, client, gzippedCheck(jsonOfSize(2*laneBytes, "b"))) // alone again
}
