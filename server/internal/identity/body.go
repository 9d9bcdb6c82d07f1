package identity

import (
	"crypto/sha256"
	"errors"
	"strings"
)

var (
	errBadForm      = errors.New("the body is not a valid form: it has a bad percent escape")
	errBadMultipart = errors.New("the body is not valid multipart content, or is cut short")
)

// format says how a decoded body asks to be read. It may yet turn out malformed.
func (r *Request) format(body []byte) byte {
	var first byte
	if lead := trimLead(body); len(lead) > 0 {
		first = lead[0]
	}
	// Clients label JSON as anything: curl -d calls it a form.
	if first == '{' || first == '[' || len(body) == 0 {
		return readAsJSON
	}
	switch mediaType := mediaTypeOf(r.Header(contentTypeHeader)); {
	// A lone number or string needs the label. As plain text, 1.10 is not 1.1.
	case mediaType == "" || strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json"):
		return readAsJSON
	// In XML that is labelled a form, + is no space.
	case mediaType == "application/x-www-form-urlencoded" && first != '<':
		return readAsForm
	case strings.HasPrefix(mediaType, "multipart/"):
		return readAsMultipart
	}
	return readAsBytes
}

func mediaTypeOf(contentType string) string {
	if end := strings.IndexAny(contentType, ";,"); end >= 0 {
		contentType = contentType[:end]
	}
	return strings.ToLower(strings.TrimSpace(contentType))
}

// readBody reads any body for the fingerprint. What is malformed counts by its bytes.
func (r *Request) readBody(ignored *fieldList) (reading, error) {
	if len(r.Body) > r.limit() {
		return reading{}, ErrTooLarge
	}
	if r.payloadWithout == ignored {
		return r.payload, nil
	}
	body, err := r.content()
	switch {
	case errors.Is(err, ErrUnknownEncoding):
		return reading{readAsEncoded, sha256.Sum256(r.Body)}, nil
	case err != nil || len(body) == 0:
		return reading{kind: readAsNothing}, err
	}
	switch r.format(body) {
	case readAsJSON:
		value, err := r.readJSONWithout(ignored)
		if err == nil || errors.Is(err, errTooDeep) {
			return reading{readAsJSON, value}, err
		}
	case readAsForm:
		return readForm(body, ignored.form), nil
	case readAsMultipart:
		return readMultipartOrBytes(r.Header(contentTypeHeader), body, 0, ignored.form), nil
	}
	return readBytes(body), nil
}

// readPayload reads a body that is itself the identifier: JSON under any label, or else a
// well-formed form or multipart body.
func (r *Request) readPayload(ignored *fieldList) (reading, error) {
	body, err := r.content()
	if err != nil {
		return reading{}, err
	}
	value, err := r.readJSONWithout(ignored)
	format := r.format(body)
	read := reading{readAsJSON, value}
	switch {
	case err == nil && format != readAsJSON:
		return read, nil // not kept, as the fingerprint reads this body in another way
	case err == nil:
	case errors.Is(err, errNoBody), format == readAsJSON, format == readAsBytes:
		return reading{}, err
	default:
		if read, err = r.readBody(ignored); err != nil {
			return reading{}, err
		}
	}
	switch {
	case read.kind == readAsBytes && format == readAsForm:
		return reading{}, errBadForm
	case read.kind == readAsBytes:
		return reading{}, errBadMultipart
	}
	r.payload, r.payloadWithout = read, ignored
	return read, nil
}

func (r *Request) readJSONWithout(ignored *fieldList) (sum, error) {
	if ignored.body == 0 {
		return r.readJSON(nil)
	}
	body, err := r.content()
	if err != nil {
		return sum{}, err
	}
	return sumJSON(body, &fieldSearch{fieldList: ignored, protoJSON: r.ProtoJSON, omit: true})
}
