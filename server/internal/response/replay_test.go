package response

import (
	"testing"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

func TestAccepts(t *testing.T) {
	for _, c := range []struct {
		accept, encodings string
		want              bool
	}{
		{"", "", true}, {"", "identity", true}, {"", "gzip", false}, {"identity", "gzip", false},
		{"gzip", "gzip", true}, {"br, GZIP;q=0.5", "Gzip", true}, {"gzip; Q=0", "gzip", false}, {"gzip;q=0.000", "gzip", false},
		{"*", "br", true}, {"*;q=0", "br", false}, {"*, br;q=0", "br", false}, {"br;q=0, *", "br", false}, {"*;q=0, br", "br", true},
		{"gzip", "gzip, br", false}, {"br, gzip", "gzip, br", true},
	} {
		if got := accepts(c.accept, c.encodings); got != c.want {
			t.Errorf("Accept-Encoding %q, Content-Encoding %q: got %v", c.accept, c.encodings, got)
		}
	}
}

func TestAnEncodingThatCannotBeUndoneIsNeverSentUnasked(t *testing.T) {
	for _, encoding := range []string{"gzip", "compress"} {
		kept := &pb.Response{Status: 200, Headers: []*pb.Header{{Name: "content-encoding", Value: encoding}}, Content: &pb.Response_BodyBytes{BodyBytes: []byte("?")}}
		if err := Replay(kept, "identity"); refusal.ReasonOf(err) != refusal.ResponseNotRetained {
			t.Errorf("%s, not accepted: got %v", encoding, err)
		}
		if err := Replay(kept, encoding); err != nil || string(kept.GetBodyBytes()) != "?" {
			t.Errorf("%s, accepted: got %v, %v", encoding, kept, err)
		}
	}
}
