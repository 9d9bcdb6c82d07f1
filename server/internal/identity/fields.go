package identity

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"math/bits"
	"mime/multipart"
	"slices"
	"strings"
)

const faultRepeated = "is given twice, with different values"

// readFields returns one value for each of the rule's identifier fields.
func (r *Rule) readFields(req *Request) ([]foundField, error) {
	paths := r.fields.paths
	search := fieldSearch{fieldList: &r.fields, protoJSON: req.ProtoJSON, found: make([]foundField, len(paths))}
	if r.fields.body != 0 {
		// Without a body, a field from elsewhere may still be there.
		mixed := bits.OnesCount32(r.fields.body) < len(paths)
		if err := search.readBody(req); err != nil && (!mixed || !errors.Is(err, errNoBody)) {
			return nil, r.unreadable(req, paths[bits.TrailingZeros32(r.fields.body)].text, err)
		}
	}
	if len(r.fields.query) > 0 {
		_, query, _ := strings.Cut(req.Path, "?")
		search.readForm([]byte(query), r.fields.query)
	}
	search.readHeaders(req)
	if r.optional && !slices.ContainsFunc(search.found, func(f foundField) bool { return !f.missing() }) {
		return nil, ErrAbsent
	}
	for i, path := range paths {
		if problem := search.found[i].problem(r.needUUID); problem != "" {
			return nil, unresolved(path.text, "the field "+path.text+" "+problem)
		}
	}
	return search.found, nil
}

func (s *fieldSearch) readBody(req *Request) error {
	body, err := req.content()
	if err != nil {
		return err
	}
	switch req.format(body) {
	case readAsForm:
		s.readForm(trimForm(body), s.form)
	case readAsMultipart:
		_, whole := eachPart(req.Header(contentTypeHeader), body, func(part *multipart.Part, content []byte) {
			s.recordText(s.form[part.FormName()], content)
		})
		if whole {
			return nil
		}
		// JSON is read as JSON under any label.
		if _, err = req.readJSON(s); err != nil && !errors.Is(err, errNoBody) {
			return errBadMultipart
		}
	default:
		_, err = req.readJSON(s)
	}
	return err
}

// trimForm drops what an editor adds around a form that is sent from a file.
func trimForm(body []byte) []byte { return bytes.TrimRight(trimLead(body), " \t\r\n") }

// readForm decodes only the values that it selects, so a bad escape in another does no harm.
func (s *fieldSearch) readForm(form []byte, names formNames) {
	decoded := make([]byte, 0, maxPathBytes)
	for pair := range bytes.SplitSeq(form, []byte("&")) {
		name, value, _ := bytes.Cut(pair, []byte("="))
		var ok bool
		if decoded, ok = appendUnescaped(decoded[:0], name); !ok {
			continue
		}
		selected := names[string(decoded)]
		if selected == 0 {
			continue
		}
		if decoded, ok = appendUnescaped(slices.Grow(decoded[:0], len(value)), value); ok {
			s.recordText(selected, decoded)
			continue
		}
		for ; selected != 0; selected &= selected - 1 {
			s.found[bits.TrailingZeros32(selected)].fault = "has a bad percent escape"
		}
	}
}

func (s *fieldSearch) readHeaders(req *Request) {
	for i, path := range s.paths {
		if path.location != inHeader {
			continue
		}
		if value, sent := req.lookupHeader(path.name); sent {
			item, sole := soleItem(value)
			s.recordText(1<<i, []byte(item))
			if !sole {
				s.found[i].fault = faultRepeated
			}
		}
	}
}

// recordText keeps a copy of text for each selected path. It counts as the JSON string with
// those bytes, so a retry may move from a form to JSON.
func (s *fieldSearch) recordText(selected uint32, text []byte) {
	for ; selected != 0; selected &= selected - 1 {
		found := &s.found[bits.TrailingZeros32(selected)]
		switch {
		case found.fault != "":
		case found.raw == nil:
			canonical := slices.Concat([]byte{tagString}, text, []byte{endText})
			*found = foundField{
				raw: canonical[1 : len(canonical)-1], sum: sha256.Sum256(canonical), plain: true,
				blank: len(bytes.TrimSpace(text)) == 0, uuid: isUUID(text),
			}
		case !bytes.Equal(found.raw, text):
			found.fault = faultRepeated
		}
	}
}
