package identity

import (
	"encoding/binary"
	"slices"
	"strings"
)

// The headers that count under every policy. Clients may leave out any that no HeaderSet names.
const (
	contentTypeHeader     = "content-type"
	contentEncodingHeader = "content-encoding"
	// AcceptEncodingHeader decides how a stored response is sent.
	AcceptEncodingHeader = "accept-encoding"
)

// HeaderSet is every header that can change the answer to a check.
type HeaderSet struct {
	// Names is sorted, and in lower case.
	Names []string
	// ID is a hash of the names, and never zero.
	ID uint64
}

func newHeaderSet(r *Rule) HeaderSet {
	names := append([]string{contentTypeHeader, contentEncodingHeader, AcceptEncodingHeader}, r.partition...)
	if r.header != "" {
		names = append(names, strings.ToLower(r.header))
	}
	for _, path := range r.fields.paths {
		if path.location == inHeader {
			names = append(names, strings.ToLower(path.name))
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	digest := digestOf([]byte(strings.Join(names, " ")))
	return HeaderSet{Names: names, ID: binary.BigEndian.Uint64(digest[:]) | 1}
}

// Headers returns the headers that the rule reads. The names must not be changed.
func (r *Rule) Headers() HeaderSet { return r.read }
