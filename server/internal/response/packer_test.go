package response

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

const (
	oldKey = "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE="
	newKey = "AgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgI="
)

var bound = Binding{API: "pay", Identity: [16]byte{1}, OperationID: [16]byte{2}}

func packerWith(t testing.TB, keys ...string) *Packer {
	t.Helper()
	p := &Packer{MaxBytes: DefaultMaxBytes}
	if len(keys) > 0 {
		ring, err := ParseKeyring("keys", []byte(strings.Join(keys, "\n")))
		if err != nil {
			t.Fatal(err)
		}
		p.SetKeys(ring)
	}
	return p
}

func created(body string) *pb.Response {
	return &pb.Response{Status: 201, Headers: []*pb.Header{{Name: "Location", Value: "/7"}}, Content: &pb.Response_Body{Body: body}}
}

func mustPack(t testing.TB, p *Packer, given *pb.Response) []byte {
	t.Helper()
	packed, err := p.Pack(given, bound)
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

// Stores hold these bytes. If they stop opening, add a format instead of changing them.
var goldenResponses = []struct {
	flags  byte
	keys   []string
	body   string
	packed string
}{
	{0, nil, "paid", "0008c901120e0a084c6f636174696f6e12022f371a0470616964"},
	{flagCompressed, nil, strings.Repeat("paid ", 200), "0128b52ffd4400fe02250100b40108c901120e0a084c6f636174696f6e12022f371ae8077061696420015414032d834778d9b32b"},
	{flagEncrypted, []string{oldKey}, "paid", "0272cd6e846d7a1a2049d7d416f9a771e207ee866d2daf54bda5e86f48dffc8ffb094ca5a9efc36b17545aaa57dde2a133641b5c53533c8c366d"},
	{flagCompressed | flagEncrypted, []string{oldKey}, strings.Repeat("paid ", 200), "0372cd6e845e87cc42aa5f1d5ba6311e053041c4260b7308d7c044a5216575ad68a350f23f087dbf5ed7d39603e4feaa1026f87729323d1d53657c14144ed1b8866f4b28a1fef493fc4dc678c819d357368539c7"},
}

func TestGoldenResponses(t *testing.T) {
	for _, golden := range goldenResponses {
		p := packerWith(t, golden.keys...)
		stored, _ := hex.DecodeString(golden.packed)
		fresh := mustPack(t, p, created(golden.body))
		for _, packed := range [][]byte{stored, fresh} {
			if kept, err := p.Unpack(packed, bound); err != nil || !proto.Equal(kept, created(golden.body)) || packed[0] != golden.flags {
				t.Errorf("flags %d: %x opens as %v, %v; it is now packed as %x", golden.flags, packed, kept, err, fresh)
			}
		}
		if len(golden.keys) > 0 && bytes.Contains(fresh, []byte("paid")) {
			t.Errorf("flags %d: the body is readable in %q", golden.flags, fresh)
		}
	}
}

func TestALaterResponseChangesNoEarlierOne(t *testing.T) {
	p, noise := packerWith(t), make([]byte, 2*compressFrom)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var given, opened []*pb.Response
	var packed [][]byte
	for _, body := range [][]byte{bytes.Repeat([]byte("alice "), 900), noise, []byte("bob"), bytes.Repeat([]byte("carol "), 200), []byte("dave")} {
		response := &pb.Response{Status: 200, Content: &pb.Response_BodyBytes{BodyBytes: body}}
		given, packed = append(given, response), append(packed, mustPack(t, p, response))
	}
	for _, stored := range packed {
		kept, _ := p.Unpack(stored, bound)
		opened = append(opened, kept)
	}
	for i := range given {
		if !proto.Equal(opened[i], given[i]) {
			t.Errorf("response %d opens as %.40q", i, opened[i].GetBodyBytes())
		}
	}
}

func TestAnEncryptedResponseOpensOnlyWholeAndInItsRecord(t *testing.T) {
	p := packerWith(t, oldKey)
	packed := mustPack(t, p, created("paid"))
	for _, other := range []Binding{
		{API: "other", Identity: bound.Identity, OperationID: bound.OperationID},
		{API: bound.API, OperationID: bound.OperationID},
		{API: bound.API, Identity: bound.Identity},
	} {
		if _, err := p.Unpack(packed, other); !errors.Is(err, ErrUnreadable) {
			t.Errorf("under %v: got %v", other, err)
		}
	}
	for i := range packed {
		damaged := bytes.Clone(packed)
		damaged[i] ^= 1
		for _, bad := range [][]byte{damaged, packed[:i]} {
			if _, err := p.Unpack(bad, bound); !errors.Is(err, ErrUnreadable) {
				t.Errorf("%x: got %v", bad, err)
			}
		}
	}
}

func TestTheLimitCountsTheBodyAndTheKeptHeaders(t *testing.T) {
	p := packerWith(t, oldKey)
	noise := make([]byte, DefaultMaxBytes-len("Location/7"))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	given := created("")
	given.Headers = append(given.Headers, &pb.Header{Name: "Set-Cookie", Value: "never stored"})
	given.Content = &pb.Response_BodyBytes{BodyBytes: noise}
	if kept, err := p.Unpack(mustPack(t, p, given), bound); err != nil || !bytes.Equal(kept.GetBodyBytes(), noise) {
		t.Errorf("at the limit: %v", err)
	}
	given.Content = &pb.Response_BodyBytes{BodyBytes: append(noise, 0)}
	if packed := mustPack(t, p, given); packed != nil {
		t.Errorf("one byte past the limit, %d bytes are kept", len(packed))
	}
	tiny := &pb.Response{Status: 200}
	for range DefaultMaxBytes / 2 {
		tiny.Headers = append(tiny.Headers, &pb.Header{Name: "a"})
	}
	if packed := mustPack(t, p, tiny); packed != nil {
		t.Errorf("of a response that is mostly framing, %d bytes are kept", len(packed))
	}
}

func TestTextThatIsNotUTF8IsRefused(t *testing.T) {
	if _, err := packerWith(t).Pack(created("\xff"), bound); refusal.ReasonOf(err) != refusal.RequestInvalid {
		t.Errorf("got %v", err)
	}
}

func TestKeyFiles(t *testing.T) {
	ring, err := ParseKeyring("keys", []byte("\ufeff# newest first\r\n\r\n "+newKey+" \r\n"+oldKey))
	if err != nil || len(ring) != 2 || ring[0].secret[0] != 2 || ring[1].secret[0] != 1 {
		t.Errorf("got %v, %v", ring, err)
	}
	for text, want := range map[string]string{
		"# none\n":               "keys holds no key",
		oldKey + "\nc2hvcnQ=":    "keys:2: a key is 32 bytes in base64",
		strings.Repeat("ab", 32): "keys:1: a key is 32 bytes in base64",
	} {
		if _, err := ParseKeyring("keys", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	for _, golden := range goldenResponses {
		packed, _ := hex.DecodeString(golden.packed)
		f.Add(packed)
	}
	p := packerWith(f, oldKey)
	f.Fuzz(func(t *testing.T, packed []byte) {
		kept, err := p.Unpack(packed, bound)
		if errors.Is(err, ErrUnreadable) {
			return
		}
		if err != nil || kept.Status < 200 || kept.Status > 599 {
			t.Fatalf("got %v, %v", kept, err)
		}
		if err := Replay(kept, ""); err != nil && refusal.ReasonOf(err) != refusal.ResponseNotRetained {
			t.Fatal(err)
		}
	})
}
