package identity

import (
	"errors"
	"strings"
	"testing"
)

var testedCodings = []string{"gzip", "deflate", "bare deflate", "zstd", "br"}

func TestDecode(t *testing.T) {
	content := strings.Repeat("some content ", 100) + string(orders(2000))
	for _, coding := range testedCodings {
		name, encoded := strings.TrimPrefix(coding, "bare "), []byte(compress(t, coding, content))
		if got, err := Decode(strings.ToUpper(name), encoded, len(content)); err != nil || string(got) != content {
			t.Errorf("%s: got %.40q, %v", coding, got, err)
		}
		if _, err := Decode(name, encoded, len(content)-1); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s, one byte over: got %v", coding, err)
		}
		for _, tail := range []string{"x", "\r\n", "some more bytes than a header has"} {
			if _, err := Decode(name, []byte(string(encoded)+tail), len(content)); err == nil {
				t.Errorf("%s: %q after the stream was ignored", coding, tail)
			}
		}
		for cut := 1; cut < len(encoded); cut++ {
			if got, err := Decode(name, encoded[:cut], len(content)); err == nil {
				t.Errorf("%s, cut to %d of %d bytes: got %d bytes and no error", coding, cut, len(encoded), len(got))
			}
		}
	}
}

func TestDecodeReadsEveryMember(t *testing.T) {
	for _, coding := range []string{"gzip", "zstd"} {
		encoded := compress(t, coding, "first ") + compress(t, coding, "second")
		if got, err := Decode(coding, []byte(encoded), 100); err != nil || string(got) != "first second" {
			t.Errorf("%s: got %q, %v", coding, got, err)
		}
	}
}

func TestDecodeLists(t *testing.T) {
	encoded := []byte(compress(t, "br", compress(t, "gzip", "content")))
	if got, err := Decode("x-gzip, identity,br", encoded, 100); err != nil || string(got) != "content" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := Decode("compress, br", encoded, 100); !errors.Is(err, ErrUnknownEncoding) {
		t.Errorf("got %v, want ErrUnknownEncoding", err)
	}
	if _, err := Decode("br,br,br,br,br", encoded, 100); !errors.Is(err, errTooManyCodings) {
		t.Errorf("got %v, want errTooManyCodings", err)
	}
}

func TestDecodeStopsAtTheLimit(t *testing.T) {
	const size = 32 << 20
	content := strings.Repeat("0", size)
	for _, coding := range []string{"gzip", "deflate", "zstd", "br"} {
		encoded := []byte(compress(t, coding, content))
		var err error
		used := allocatedBy(func() { _, err = Decode(coding, encoded, 1<<20) })
		if !errors.Is(err, ErrTooLarge) || used > size*3/4 {
			t.Errorf("%s: got %v after allocating %d bytes", coding, err, used)
		}
	}
}
