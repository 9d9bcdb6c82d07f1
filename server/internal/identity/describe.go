package identity

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Describe keeps this many bytes of a whole payload, and of one field.
const (
	describedPayload = 200
	describedField   = 80
)

// Describe returns a request's identifier for a person to read, or "" if it has none.
func (r *Rule) Describe(req *Request) string {
	switch r.source {
	case sourceHeader:
		key, _ := r.readKey(req)
		return strings.ToValidUTF8(key, "\uFFFD")
	case sourcePayload:
		if _, err := req.readJSON(nil); err != nil {
			return ""
		}
		return shortenJSON(trimLead(req.decoded.value), describedPayload)
	default:
		found, _ := r.readFields(req)
		described := make([]string, len(found))
		for i, field := range found {
			described[i] = r.fields[i].text + "=" + shortenJSON(field.raw, describedField)
		}
		return strings.Join(described, ", ")
	}
}

func shortenJSON(valid []byte, limit int) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, valid) // It fails only on invalid JSON.
	if compact.Len() <= limit {
		return compact.String()
	}
	return strings.ToValidUTF8(string(compact.Bytes()[:limit]), "") + "…"
}
