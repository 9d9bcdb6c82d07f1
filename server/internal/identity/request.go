package identity

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/interceptor/refusal"
)

const (
	defaultMaxBody = 16 << 20
	// largestMaxBody keeps every offset into a re-encoded body within a uint32.
	largestMaxBody = 1 << 30
)

// Request is one checked request. It caches what was read from its body, so it serves one
// goroutine, and its fields do not change after the first use.
type Request struct {
	// Path includes the query.
	Method, Path string
	// Headers has names in any case. Two spellings of one name are a repeated header.
	Headers map[string]string
	// Body is never modified.
	Body []byte
	// Key, if set, is the identifier, whatever the rule's source.
	Key string
	// ProtoJSON lets a field path match by proto name or JSON name.
	ProtoJSON bool
	// MaxBody limits the decoded body. Zero means 16 MiB.
	MaxBody int
	// Decoder, if set, stands in for Decode.
	Decoder Decoder

	decoded cached[[]byte]
	jsonSum cached[sum]
	// payload is the body as readPayload read it, less the fields of payloadWithout.
	payload        reading
	payloadWithout *fieldList
}

// Decoder calls Decode on its own terms, and may return a refusal instead.
type Decoder interface {
	Decode(contentEncoding string, body []byte, limit int) ([]byte, error)
}

type cached[T []byte | sum] struct {
	value T
	err   error
	known bool
}

// Header returns the value of the named header, in any letter case, or "".
func (r *Request) Header(name string) string {
	value, _ := r.lookupHeader(name)
	return value
}

func (r *Request) lookupHeader(name string) (first string, found bool) {
	var others []string
	for spelling, value := range r.Headers {
		// Equal lengths keep out the letters that fold to ASCII, such as the Kelvin sign.
		if len(spelling) != len(name) || !strings.EqualFold(spelling, name) {
			continue
		}
		if found {
			others = append(others, value)
		} else {
			first, found = value, true
		}
	}
	if others == nil {
		return first, found
	}
	// A map has no order, and the answer must be the same each time.
	others = append(others, first)
	slices.Sort(others)
	return strings.Join(slices.Compact(others), ", "), true
}

func (r *Request) limit() int {
	if r.MaxBody <= 0 {
		return defaultMaxBody
	}
	return min(r.MaxBody, largestMaxBody)
}

// content returns the body without its Content-Encoding.
func (r *Request) content() ([]byte, error) {
	if !r.decoded.known {
		decode, encoding := Decode, r.Header(contentEncodingHeader)
		if encoding != "" && r.Decoder != nil {
			decode = r.Decoder.Decode
		}
		body, err := decode(encoding, r.Body, r.limit())
		r.decoded = cached[[]byte]{body, err, true}
	}
	return r.decoded.value, r.decoded.err
}

// readJSON returns the sum of the body's JSON value, and fills in search if there is one.
func (r *Request) readJSON(search *fieldSearch) (sum, error) {
	if !r.jsonSum.known || search != nil {
		body, err := r.content()
		if err != nil {
			return sum{}, err
		}
		value, err := sumJSON(body, search)
		r.jsonSum = cached[sum]{value, err, true}
	}
	return r.jsonSum.value, r.jsonSum.err
}

// pastLimit returns the refusal for an error that a limit caused, and nil for any other.
func (r *Request) pastLimit(err error) error {
	switch {
	case refusal.ReasonOf(err) == refusal.Overloaded:
		return err
	case errors.Is(err, errTooDeep), errors.Is(err, errTooManyCodings):
		return refusal.New(refusal.RequestTooLarge, err.Error())
	case errors.Is(err, ErrTooLarge):
		return refusal.New(refusal.RequestTooLarge, fmt.Sprintf("the decoded body is over the limit of %d bytes", r.limit()))
	}
	return nil
}
