package claim

import (
	"log/slog"
	"testing"

	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/identity"
	"github.com/onceward/onceward/server/internal/response"
	"github.com/onceward/onceward/server/internal/store"
	"github.com/onceward/onceward/server/internal/store/storetest"
	"github.com/onceward/onceward/server/internal/testkit"
)

func startEngine(t *testing.T) *Engine {
	e := NewEngine(storetest.Embedded(t), &response.Packer{}, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { e.Shutdown(t.Context()) })
	return e
}

func checkOf(id byte, rules Rules) *Check {
	return &Check{Key: store.Key{API: "pay", ID: [16]byte{id}}, Rules: rules, Window: 600_000, Request: &identity.Request{Method: "POST"}}
}

func mustClaim(t *testing.T, e *Engine, check *Check) Token {
	t.Helper()
	record, err := e.Claim(t.Context(), check)
	if err != nil {
		t.Fatal(err)
	}
	return Token{Key: record.Key, Secret: record.Secret}
}

func TestARetryThatOvertakesTheUndoingProceeds(t *testing.T) {
	e := startEngine(t)
	untold := mustClaim(t, e, checkOf(1, Rules{}))
	e.unanswered.Store(untold.Secret, true)
	mustClaim(t, e, checkOf(1, Rules{}))
	if _, err := e.Claim(t.Context(), checkOf(1, Rules{})); refusal.ReasonOf(err) != refusal.DuplicateRequest {
		t.Errorf("the retry's own duplicate got %v", err)
	}
}

func TestOnlyUnsettledHoldsStayWatched(t *testing.T) {
	e := startEngine(t)
	lapsed := make(chan store.Key, 4)
	e.ReportLapses(func(record *Stored) { lapsed <- record.Key })
	mustClaim(t, e, checkOf(1, Rules{}))
	if _, err := e.Release(t.Context(), mustClaim(t, e, checkOf(2, Rules{Replay: true, Hold: 600_000})), false); err != nil {
		t.Fatal(err)
	}
	left := mustClaim(t, e, checkOf(3, Rules{Replay: true, Hold: 1}))

	// A hold that was renewed elsewhere is due here, and has not lapsed.
	renewed := mustClaim(t, e, checkOf(4, Rules{Replay: true, Hold: 600_000}))
	e.holds.watch(renewed.Secret, renewed.Key, 0)
	testkit.Eventually(t, "both holds to be looked at", func() bool {
		return len(lapsed) > 0 && len(e.holds.due(Now())) == 0 && len(e.holds.due(Now()+600_000)) == 1
	})
	if first := <-lapsed; first != left.Key || len(lapsed) > 0 {
		t.Errorf("got %v and %d more, want only %v", first, len(lapsed), left.Key)
	}
}
