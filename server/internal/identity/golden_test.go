package identity

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// A failure here means that an upgrade would forget live keys, or refuse their retries. Change
// the code back, not the file.
func TestGoldenDigests(t *testing.T) {
	file, err := os.ReadFile("testdata/golden.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name, Identity, Fingerprint string
		Policy, Request             json.RawMessage
	}
	if err := json.Unmarshal(file, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			var policy pb.Policy
			var in pb.CheckAndClaimRequest
			if err := errors.Join(protojson.Unmarshal(c.Policy, &policy), protojson.Unmarshal(c.Request, &in)); err != nil {
				t.Fatal(err)
			}
			req := &Request{
				Method: in.Method, Path: in.Path, Headers: in.Headers, ProtoJSON: in.ProtoJson,
				Body: append([]byte(in.GetBody()), in.GetBodyBytes()...),
			}
			if got, err := ruleOf(t, &policy).Identify(in.Api, in.Client, req); err != nil || hex.EncodeToString(got[:]) != c.Identity {
				t.Errorf("identity: got %x, %v, want %s", got, err, c.Identity)
			}
			if got := fingerprint(t, req); hex.EncodeToString(got[:]) != c.Fingerprint {
				t.Errorf("fingerprint: got %x, want %s", got, c.Fingerprint)
			}
		})
	}
}
