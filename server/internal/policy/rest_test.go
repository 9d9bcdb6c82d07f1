package policy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

type restClient struct {
	t   *testing.T
	url string
}

func serveREST(t *testing.T, svc *Service) restClient {
	mux := runtime.NewServeMux()
	if err := pb.RegisterPolicyServiceHandlerServer(t.Context(), mux, svc); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return restClient{t, server.URL + "/v1/"}
}

// protojson varies its spacing on purpose.
var spacing = regexp.MustCompile(`([,:]) +(["{])`)

// want sends "METHOD path body", and checks the status and that the answer holds each part.
func (c restClient) want(status int, request string, parts ...string) string {
	c.t.Helper()
	method, rest, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(rest, " ")
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	raw, _ := io.ReadAll(response.Body)
	answer := spacing.ReplaceAllString(string(raw), "$1$2")
	if response.StatusCode != status {
		c.t.Errorf("%s: got %d %s, want %d", request, response.StatusCode, answer, status)
	}
	for _, part := range parts {
		if !strings.Contains(answer, part) {
			c.t.Errorf("%s: %s lacks %s", request, answer, part)
		}
	}
	return answer
}

func TestAttachmentLifecycle(t *testing.T) {
	svc := openShop(t)
	c := serveREST(t, svc)
	c.want(200, `POST policies?policyId=strict {"displayName":"Strict"}`, `"name":"policies/strict"`, `"headerName":"X-Idempotency-Key"`)
	c.want(409, `POST policies?policyId=strict {"displayName":"Strict"}`)
	c.want(400, `POST policies?policyId=a/b {"displayName":"Strict"}`, `"field":"policyId"`)
	c.want(200, `POST apiGroups?apiGroupId=g {}`)
	c.want(409, `POST apiGroups?apiGroupId=g {}`)
	c.want(400, `POST apis?apiId=a {"group":"apiGroups/typo"}`, `"field":"group"`)
	c.want(400, `POST apis?apiId=a {"policy":"policies/strict"}`, `"field":"policy"`, "output only")
	wantBound(t, svc, "a", "apis/a does not exist")

	c.want(200, `POST apis?apiId=a {"group":"apiGroups/g"}`)
	c.want(409, `POST apis?apiId=a {}`)
	c.want(404, `GET apis/a:effectivePolicy`, "pass unchecked")
	wantBound(t, svc, "a", "unchecked")

	c.want(200, `POST policies/strict:attach {"target":"apiGroups/g"}`)
	c.want(200, `POST policies/strict:attach {"target":"apiGroups/g"}`)
	c.want(409, `POST policies/orders:attach {"target":"apiGroups/g"}`, "detach")
	c.want(400, `POST policies/orders:attach {"target":"accessProfiles/x"}`, "access profile", `"field":"target"`)
	c.want(404, `POST policies/orders:attach {"target":"apis/typo"}`)
	c.want(404, `POST policies/typo:attach {"target":"apis/a"}`)
	wantBound(t, svc, "a", "policies/strict from apiGroups/g")

	c.want(200, `POST policies/payments:attach {"target":"apis/a"}`)
	c.want(200, `GET apis/a:effectivePolicy`, `"name":"policies/payments"`)
	wantBound(t, svc, "a", "policies/payments from apis/a")
	c.want(400, `POST policies/strict:detach {"target":"apis/a"}`, "not attached")
	c.want(200, `POST policies/payments:detach {"target":"apis/a"}`)
	wantBound(t, svc, "a", "policies/strict from apiGroups/g")

	c.want(400, `DELETE policies/strict`, `"code":9`, "attached to apiGroups/g")
	c.want(400, `DELETE apiGroups/g`, `"code":9`, "members: apis/a")
	c.want(409, `DELETE apis/a?etag=1`, `"code":10`)
	c.want(200, `DELETE apis/a`)
	c.want(404, `DELETE apis/a`)
	c.want(200, `DELETE apiGroups/g`)
	c.want(200, `DELETE policies/strict`)
	c.want(404, `GET policies/strict`)
	wantBound(t, svc, "a", "apis/a does not exist")
}

func TestPatchChangesOnlyWhatItNames(t *testing.T) {
	c := serveREST(t, openShop(t))
	c.want(200, `PATCH policies/payments {"window":{"amount":3}}`, `"window":{"amount":3,"unit":"TIME_UNIT_DAYS"}`, `"displayName":"Payments"`)
	c.want(200, `PATCH policies/payments {"hold":"5s","shadow":true,"tags":["a"]}`, `"hold":"5s"`, `"shadow":true`, `"tags":["a"]`)
	c.want(200, `PATCH policies/payments {"hold":null,"shadow":false,"tags":[]}`, `"hold":"30s"`, `"shadow":false`, `"tags":[]`)
	c.want(200, `PATCH policies/payments?updateMask=displayName {"displayName":"New","wait":"9s"}`, `"displayName":"New"`, `"wait":"0s"`)
	c.want(400, `PATCH policies/payments?updateMask=colour {}`, `"field":"updateMask"`)
	c.want(400, `PATCH policies/payments {"window":{"amount":0}}`, `"field":"window.amount"`)
	c.want(404, `PATCH policies/typo {"displayName":"New"}`)
	before := c.want(200, `GET policies/payments`, `"amount":3`)
	c.want(200, `PATCH policies/payments {}`, before)
	c.want(200, `PATCH policies/payments?updateMask=* {"displayName":"Bare"}`, `"mode":"MODE_REJECT"`, `"amount":10`)
	c.want(409, `PATCH policies/payments `+before, `"code":10`)
}

func TestChangingModeKeepsWhatClientsRelyOn(t *testing.T) {
	c := serveREST(t, openShop(t))
	kept := []string{`"headerName":"Idempotency-Key"`, `"amount":2`, `"releaseOn":["4xx"]`}
	dropped := append([]string{`"mode":"MODE_REJECT"`, `"hold":null`, `"mismatchStatus":0`}, kept...)
	c.want(400, `PATCH policies/payments {"mode":"MODE_REJECT","hold":"9s"}`, `"field":"hold"`)
	fetched := c.want(200, `PATCH policies/payments {"mode":"MODE_REJECT"}`, dropped...)
	c.want(400, `PATCH policies/payments {"hold":"30s"}`, `"field":"hold"`)

	fetched = c.want(200, `PATCH policies/payments `+strings.Replace(fetched, "MODE_REJECT", "MODE_REPLAY", 1), append(kept, `"hold":"30s"`)...)
	c.want(200, `PATCH policies/payments `+strings.Replace(fetched, "MODE_REPLAY", "MODE_REJECT", 1), dropped...)
}

func TestChangingSourceDropsItsSettings(t *testing.T) {
	c := serveREST(t, openShop(t))
	c.want(200, `PATCH policies/orders {"identifierSource":"IDENTIFIER_SOURCE_REQUEST_HEADER","keyFormat":"KEY_FORMAT_UUID"}`,
		`"identifierFields":[]`, `"headerName":"X-Idempotency-Key"`)
	c.want(400, `PATCH policies/orders {"identifierSource":"IDENTIFIER_SOURCE_PAYLOAD_FIELDS"}`, `"field":"identifierFields"`)
	c.want(200, `PATCH policies/orders {"identifierSource":"IDENTIFIER_SOURCE_FULL_PAYLOAD"}`, `"headerName":""`, `"keyFormat":"KEY_FORMAT_ANY"`)
}

func TestPatchLeavesAttachmentsAlone(t *testing.T) {
	svc := openShop(t)
	c := serveREST(t, svc)
	fetched := c.want(200, `GET apis/payments`)
	c.want(200, `PATCH apis/payments `+strings.Replace(fetched, `"maxRecords":"0"`, `"maxRecords":"7"`, 1), `"policy":"policies/payments"`)
	c.want(200, `PATCH apis/payments {"group":"","policy":""}`, `"group":""`, `"policy":"policies/payments"`, `"maxRecords":"7"`)
	c.want(400, `PATCH apis/payments {"policy":"policies/orders"}`, `"field":"policy"`)
	if binding, err := svc.catalog.Lookup("payments"); err != nil || binding.MaxRecords != 7 {
		t.Errorf("got %v, %v", binding, err)
	}
	fetched = c.want(200, `GET apiGroups/shop`)
	c.want(200, `PATCH apiGroups/shop `+fetched, fetched)
	c.want(409, `PATCH apiGroups/shop {"etag":"1"}`)
}
