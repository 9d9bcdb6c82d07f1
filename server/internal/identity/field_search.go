package identity

import (
	"bytes"
	"crypto/sha256"
	"math/bits"
)

// fieldSearch picks identifier fields out of a body while it is read.
type fieldSearch struct {
	paths     []fieldPath
	protoJSON bool
	// found has one entry for each path.
	found []foundField
}

type foundField struct {
	// raw is the value as the body spells it, or nil if the path leads nowhere.
	raw []byte
	sum sum
	// blank and uuid describe a string.
	blank, uuid bool
	// exact says that each name matched as the policy spells it.
	exact bool
	// ambiguous says that several other spellings matched, and no exact one.
	ambiguous bool
}

// selection has one bit for each path that leads to the value being read.
type selection struct {
	paths uint32
	// respelled marks those that got there by another spelling of a proto name.
	respelled uint32
}

func (s *fieldSearch) everything() selection {
	return selection{paths: uint32(uint64(1)<<len(s.paths) - 1)}
}

// member narrows outer to the paths that go on through the named member.
func (s *fieldSearch) member(outer selection, depth int, name []byte) selection {
	jsonName := name
	if s.protoJSON && bytes.IndexByte(name, '_') >= 0 {
		jsonName = appendJSONName(make([]byte, 0, 64), name)
	}
	inner := selection{respelled: outer.respelled}
	for rest := outer.paths; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros32(rest)
		switch steps := s.paths[i].steps; {
		case depth >= len(steps):
		case steps[depth].name == string(name):
			inner.paths |= 1 << i
		case s.protoJSON && steps[depth].jsonName == string(jsonName):
			inner.paths |= 1 << i
			inner.respelled |= 1 << i
		}
	}
	return inner
}

// element narrows outer to the paths that go on through an array's element.
func (s *fieldSearch) element(outer selection, depth, index int) selection {
	inner := selection{respelled: outer.respelled}
	for rest := outer.paths; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros32(rest)
		if steps := s.paths[i].steps; depth < len(steps) && steps[depth].index == index {
			inner.paths |= 1 << i
		}
	}
	return inner
}

// record keeps a value for each selected path that ends at it.
func (s *fieldSearch) record(selected selection, depth int, raw, canonical []byte) {
	for rest := selected.paths; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros32(rest)
		found, exact := &s.found[i], selected.respelled&(1<<i) == 0
		switch {
		case depth != len(s.paths[i].steps) || found.exact:
		case found.raw != nil && !exact:
			found.ambiguous = true
		default:
			*found = foundField{raw: raw, sum: sha256.Sum256(canonical), exact: exact}
			if canonical[0] == tagString {
				text := canonical[1 : len(canonical)-1]
				found.blank, found.uuid = len(bytes.TrimSpace(text)) == 0, isUUID(text)
			}
		}
	}
}

// missing reports whether the body gives the field no value. Many serializers write null for that.
func (f *foundField) missing() bool {
	return !f.ambiguous && (f.raw == nil || f.raw[0] == 'n')
}

// problem says why the field is no identifier, or returns "".
func (f *foundField) problem(needUUID bool) string {
	switch {
	case f.ambiguous:
		return "matches more than one member of the body"
	case f.raw == nil:
		return "is absent"
	case f.missing():
		return "is null"
	case f.blank:
		return "is blank"
	case needUUID && !f.uuid:
		return "is not a UUID"
	}
	return ""
}
