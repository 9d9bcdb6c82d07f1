package proxy_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

func routeWithClient(client string) string {
	return "routes: [{prefix: /, upstream: UPSTREAM, api: replay, client: {" + client + "}}]\n"
}

// Loopback is outside this range, so the test's own caller is a stranger.
const strangersOnly = "trustedPeers: [192.0.2.0/24]\n"

// wantClient shows that the key k1 was claimed under this name, by using it in a direct call.
func (r *rig) wantClient(name string) {
	r.t.Helper()
	_, err := r.server.CheckClient().CheckAndClaim(r.t.Context(), &pb.CheckAndClaimRequest{
		Api: "apis/replay", Client: name, Method: http.MethodPost, Path: "/another", Headers: map[string]string{"Idempotency-Key": "k1"},
	})
	if refusal.ReasonOf(err) != refusal.KeyReused {
		r.t.Errorf("the client %q has no claim: %v", name, err)
	}
}

func TestAHeaderNamesTheClient(t *testing.T) {
	r := start(t, routeWithClient("header: x-client-id"), created)
	r.post("/").fresh(201, "run 1")
	r.post("/").replayed(201, "run 1")
	r.wantClient("alice")
	r.post("/", "X-Client-Id", "bob").fresh(201, "run 2")
	r.post("/", "X-Client-Id", "fixed:shop").fresh(201, "run 3")
	r.wantClient("header:fixed:shop")

	r.post("/", "X-Client-Id", "").unproven("missing")
	r.raw("POST /", "X-Client-Id: ").unproven("missing")
	r.raw("POST /", "X-Client-Id: alice", "X-Client-Id: bob").unproven("repeated")
	r.raw("POST /", "X-Client-Id: alice", "X_Client_Id: bob").unproven("repeated")
	r.raw("GET /").fresh(201, "run 4")
}

func TestAStrangersClientHeaderIsNeitherBelievedNorForwarded(t *testing.T) {
	r := start(t, strangersOnly+routeWithClient("header: X-Client-Id"), created)
	r.post("/", "X-Forwarded-For", "192.0.2.1").unproven("trustedPeers")
	r.raw("GET /", "X-Client-Id: alice", "X_Client_Id: alice").fresh(201, "run 1")
	wantHeaders(t, r.last().Header, "X-Client-Id", "", "X_Client_Id", "")
}

func TestAFixedNameServesOnlyTrustedPeers(t *testing.T) {
	r := start(t, `
routes:
  - {prefix: /, upstream: UPSTREAM, api: replay, client: {fixed: shop}}
  - {prefix: /inside, upstream: UPSTREAM, api: replay, client: {fixed: shop}, trustedPeers: 192.0.2.1}
`, created)
	r.post("/").fresh(201, "run 1")
	r.post("/", "X-Client-Id", "bob").replayed(201, "run 1")
	r.wantClient("fixed:shop")
	r.post("/inside").unproven("trustedPeers")
}

func TestAnAPIKeyNamesTheClientByItsHash(t *testing.T) {
	r := start(t, strangersOnly+routeWithClient("apiKey: X-Shop-Key"), created)
	r.post("/", "X-Shop-Key", "secret-1").fresh(201, "run 1")
	wantHeaders(t, r.last().Header, "X-Shop-Key", "secret-1")
	r.post("/", "X-Shop-Key", "bearer  secret-1").replayed(201, "run 1")
	r.wantClient(fmt.Sprintf("apiKey:%x", sha256.Sum256([]byte("secret-1"))))
	r.post("/", "X-Shop-Key", "secret-2").fresh(201, "run 2")

	r.post("/").unproven("missing")
	r.post("/", "X-Shop-Key", "Bearer").unproven("no token")
	if strings.Contains(r.log.String(), "secret-") {
		t.Errorf("a key is in the log:\n%s", r.log)
	}
}
