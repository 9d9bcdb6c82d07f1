package identity

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const (
	// maxCodings bounds the work: each coding in a list may expand to the whole limit.
	maxCodings = 4
	// zstdWindow is what RFC 9659 lets any HTTP sender use.
	zstdWindow = 8 << 20
)

var (
	// ErrTooLarge means that a body, decoded, is over the limit.
	ErrTooLarge = errors.New("the decoded body is over the limit")
	// ErrUnknownEncoding means that a body cannot be decoded here.
	ErrUnknownEncoding = errors.New("the Content-Encoding is not gzip, deflate, zstd, br or identity")

	errTooManyCodings = fmt.Errorf("the Content-Encoding lists more than the limit of %d codings", maxCodings)
	errTrailingBytes  = errors.New("bytes follow the end of the stream")
)

// opener starts to decode body. It leaves in source whatever follows the stream.
type opener func(body []byte, source *bytes.Reader, limit int) (io.ReadCloser, error)

var openers = map[string]opener{
	"gzip":    openGzip,
	"x-gzip":  openGzip,
	"deflate": openDeflate,
	"zstd":    openZstd,
	"br":      openBrotli,
}

// Decode undoes a Content-Encoding, which may be a list. It returns body itself if there is
// nothing to undo.
func Decode(contentEncoding string, body []byte, limit int) ([]byte, error) {
	if contentEncoding == "" || len(body) == 0 {
		return within(body, limit)
	}
	codings, err := parseCodings(contentEncoding)
	if err != nil {
		return nil, err
	}
	for _, coding := range slices.Backward(codings) {
		if body, err = undo(openers[coding], body, limit); errors.Is(err, ErrTooLarge) {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("the body is not valid %s: %w", coding, err)
		}
	}
	return within(body, limit)
}

func parseCodings(contentEncoding string) ([]string, error) {
	var codings []string
	for coding := range strings.SplitSeq(strings.ToLower(contentEncoding), ",") {
		switch coding = strings.TrimSpace(coding); {
		case coding == "" || coding == "identity":
		case openers[coding] == nil:
			return nil, ErrUnknownEncoding
		case len(codings) == maxCodings:
			return nil, errTooManyCodings
		default:
			codings = append(codings, coding)
		}
	}
	return codings, nil
}

func within(body []byte, limit int) ([]byte, error) {
	if len(body) > limit {
		return nil, ErrTooLarge
	}
	return body, nil
}

func undo(open opener, body []byte, limit int) ([]byte, error) {
	limit = min(limit, largestMaxBody)
	source := bytes.NewReader(body)
	reader, err := open(body, source, limit)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	decoded, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	switch {
	case err != nil:
		return nil, err
	case len(decoded) > limit:
		return nil, ErrTooLarge
	case source.Len() > 0:
		// A backend might read them, so two bodies that differ only there are not one.
		return nil, errTrailingBytes
	}
	return decoded, nil
}

func openGzip(_ []byte, source *bytes.Reader, _ int) (io.ReadCloser, error) {
	return gzip.NewReader(source)
}

// openDeflate reads zlib, which HTTP means by the name, and the bare stream that some send.
// klauspost's inflater would not do: it takes a stream cut inside a match for a clean end.
func openDeflate(body []byte, source *bytes.Reader, _ int) (io.ReadCloser, error) {
	reader, err := zlib.NewReader(source)
	if errors.Is(err, zlib.ErrHeader) {
		source.Reset(body)
		return flate.NewReader(source), nil
	}
	return reader, err
}

func openZstd(body []byte, source *bytes.Reader, limit int) (io.ReadCloser, error) {
	window := uint64(max(limit, zstdWindow))
	// A frame that declares its size needs no decoding to be refused.
	var header zstd.Header
	if header.Decode(body) == nil && header.FrameContentSize > window {
		return nil, ErrTooLarge
	}
	reader, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
	if err != nil {
		return nil, err
	}
	return reader.IOReadCloser(), nil
}

func openBrotli(_ []byte, source *bytes.Reader, _ int) (io.ReadCloser, error) {
	return io.NopCloser(brotli.NewReader(source)), nil
}
