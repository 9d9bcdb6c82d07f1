package openapi_test

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/onceward/onceward/gen/openapi"
	"github.com/onceward/onceward/server/servertest"
)

type schema struct {
	Ref                  string `json:"$ref"`
	Type                 string
	Enum                 []string
	Items                *schema
	Properties           map[string]schema
	AdditionalProperties json.RawMessage
}

type operation struct {
	Responses map[string]struct {
		Description string
		Schema      schema
		Headers     map[string]json.RawMessage
	}
}

type document struct {
	Paths       map[string]map[string]operation
	Definitions map[string]schema
}

const (
	check  = `{"client":"alice","method":"POST","headers":{"Idempotency-Key":"k"},"body":"1"}`
	token  = `{"claimToken":"$claimToken"}`
	target = `{"target":"apis/a"}`
)

// calls run in order. $claimToken, $name and $etag stand for the latest that an answer gave.
var calls = []struct {
	status     int
	call, body string
}{
	{200, "POST /v1/policies?policyId=p", `{"displayName":"P","tags":["t"],"mode":"MODE_REPLAY","hold":"600s"}`},
	{409, "POST /v1/policies?policyId=p", `{"displayName":"P"}`},
	{200, "POST /v1/policies?policyId=q", `{"displayName":"Q"}`},
	{200, "POST /v1/apiGroups?apiGroupId=g", `{}`},
	{400, "POST /v1/apis", `{}`},
	{400, "POST /v1/apis?apiId=a", `{"group":"apiGroups/absent"}`},
	{200, "POST /v1/apis?apiId=a", `{"group":"apiGroups/g"}`},
	{404, "GET /v1/apis/a:effectivePolicy", ""},
	{200, "POST /v1/policies/p:attach", target},
	{409, "POST /v1/policies/q:attach", target},
	{404, "POST /v1/policies/absent:attach", target},
	{200, "GET /v1/apis/a:effectivePolicy", ""},
	{200, "GET /v1/policies?tag=t", ""}, {200, "GET /v1/apis", ""}, {200, "GET /v1/apiGroups", ""},
	{200, "GET /v1/policies/p", ""}, {200, "GET /v1/apis/a", ""}, {200, "GET /v1/apiGroups/g", ""},
	{200, "PATCH /v1/apis/a", `{"maxRecords":"100"}`},
	{200, "PATCH /v1/apiGroups/g", `{}`},
	{409, "PATCH /v1/policies/p", `{"displayName":"New","etag":"1"}`},
	{200, "POST /v1/catalog:apply", `{"apis":[{"name":"apis/b","maxRecords":"1"}]}`},
	{400, "POST /v1/catalog:apply", `{"apis":[{"name":"apis/b","policy":"policies/absent"}]}`},

	{500, "POST /v1/apis/absent:checkAndClaim", check},
	{400, "POST /v1/apis/a:checkAndClaim", `{"client":"alice","method":"POST"}`},
	{400, "POST /v1/apis/a:checkAndClaim", `{"client":"alice"}`},
	{400, "POST /v1/apis/a:checkAndClaim", `{"unknown":1}`},
	{413, "POST /v1/apis/a:checkAndClaim", strings.Replace(check, `"1"`, `"`+strings.Repeat("[", 1001)+`"`, 1)},
	{200, "POST /v1/apis/a:checkAndClaim", check},
	{200, "POST /v1/apis/a:release", token},
	{400, "POST /v1/apis/a:renew", token},
	{400, "POST /v1/apis/a:complete", token},
	{200, "POST /v1/apis/a:checkAndClaim", check},
	{200, "POST /v1/apis/a:renew", token},
	{409, "POST /v1/apis/a:checkAndClaim", check},
	{400, "POST /v1/apis/a:checkAndClaim", strings.Replace(check, `"1"`, `"2"`, 1)},
	{200, "POST /v1/apis/a:complete", `{"claimToken":"$claimToken","outcomeUnknown":true}`},
	{409, "POST /v1/apis/a:checkAndClaim", check},
	{200, "POST /v1/apis/absent:explain", check},
	{200, "POST /v1/apis/a:explain", check},
	{404, "GET /v1/apis/absent/records", ""},
	{200, "GET /v1/apis/a/records", ""},
	{200, "GET /v1/$name", ""},
	{409, "POST /v1/$name:resolve", `{"etag":"1","didNotRun":true}`},
	{200, "POST /v1/$name:resolve", `{"etag":"$etag","response":{"status":201,"bodyBytes":"AP8="}}`},
	{200, "POST /v1/apis/a:checkAndClaim", check},
	{200, "POST /v1/$name:erase", `{}`},
	{409, "POST /v1/apis/a:checkAndClaim", check},
	{200, "PATCH /v1/policies/p?updateMask=mismatchStatus", `{"mismatchStatus":422}`},
	{200, "POST /v1/apis/a:checkAndClaim", strings.Replace(check, "alice", "bob", 1)},
	{422, "POST /v1/apis/a:checkAndClaim", strings.NewReplacer("alice", "bob", `"1"`, `"2"`).Replace(check)},
	{200, "GET /v1/outcomes", ""},

	{400, "DELETE /v1/policies/p", ""},
	{200, "POST /v1/policies/p:detach", target},
	{200, "DELETE /v1/policies/p", ""}, {200, "DELETE /v1/apis/a", ""}, {200, "DELETE /v1/apiGroups/g", ""},
	{404, "DELETE /v1/apis/a", ""},
}

var (
	pathParameter = regexp.MustCompile(`\{\w+\}`)
	remembered    = regexp.MustCompile(`"(claimToken|name|etag)": ?"([^"]*)"`)
	reason        = regexp.MustCompile(`"reason": ?"(\w+)"`)
)

func TestTheDocumentMatchesTheServer(t *testing.T) {
	var doc document
	if err := json.Unmarshal(openapi.Document, &doc); err != nil {
		t.Fatal(err)
	}
	address, latest, succeeded := servertest.Start(t, "{}").HTTPAddr(), map[string]string{}, map[string]bool{}
	for _, c := range calls {
		fill := strings.NewReplacer("$claimToken", latest["claimToken"], "$name", latest["name"], "$etag", latest["etag"]).Replace
		method, path, _ := strings.Cut(fill(c.call), " ")
		status, header, body := send(t, method, "http://"+address+path, fill(c.body))
		if status != c.status {
			t.Fatalf("%s: got %d %s, want %d", c.call, status, body, c.status)
		}
		path, _, _ = strings.Cut(path, "?")
		template := doc.templateOf(path)
		listed, ok := doc.Paths[template][strings.ToLower(method)].Responses[strconv.Itoa(c.status)]
		if !ok {
			t.Fatalf("%s: %d is not listed", c.call, c.status)
		}
		doc.conform(t, c.call, listed.Schema, body)
		if header.Get("Retry-After") != "" && listed.Headers["Retry-After"] == nil {
			t.Errorf("%s: Retry-After is not listed", c.call)
		}
		if c.status != http.StatusOK {
			if found := reason.FindSubmatch(body); found != nil && !strings.Contains(listed.Description, string(found[1])) {
				t.Errorf("%s: %s is not listed under %d", c.call, found[1], c.status)
			}
			continue
		}
		succeeded[strings.ToLower(method)+template] = true
		for _, found := range remembered.FindAllStringSubmatch(string(body), -1) {
			if found[2] != "Idempotent-Replayed" {
				latest[found[1]] = found[2]
			}
		}
	}
	for template, operations := range doc.Paths {
		for method := range operations {
			if !succeeded[method+template] {
				t.Errorf("%s %s is listed, and no call here reached it", method, template)
			}
		}
	}
}

func send(t *testing.T, method, url, body string) (int, http.Header, []byte) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, response.Header, answer
}

func (d *document) templateOf(path string) string {
	for template := range d.Paths {
		if regexp.MustCompile("^" + pathParameter.ReplaceAllString(template, "[^/:]+") + "$").MatchString(path) {
			return template
		}
	}
	return ""
}

// conform checks a value's types and enums, and that it has no member beyond the schema's.
func (d *document) conform(t *testing.T, where string, s schema, value json.RawMessage) {
	if s.Ref != "" {
		s = d.Definitions[strings.TrimPrefix(s.Ref, "#/definitions/")]
	}
	var members map[string]json.RawMessage
	var items []json.RawMessage
	var text string
	into := map[string]any{"object": &members, "array": &items, "string": &text, "integer": new(int), "boolean": new(bool)}[s.Type]
	if err := json.Unmarshal(value, into); err != nil || s.Enum != nil && !slices.Contains(s.Enum, text) {
		t.Errorf("%s: %s is not the %s %v that is listed", where, value, s.Type, s.Enum)
	}
	for _, item := range items {
		d.conform(t, where+"[]", *s.Items, item)
	}
	for name, member := range members {
		if property, ok := s.Properties[name]; ok {
			d.conform(t, where+"."+name, property, member)
		} else if s.AdditionalProperties == nil {
			t.Errorf("%s: %s is not listed", where, name)
		}
	}
}
