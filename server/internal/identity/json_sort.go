package identity

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

const (
	prefixSize = 8
	// radixFrom is the number of members at which a radix sort beats comparing them.
	radixFrom = 128
)

func prefixOf(name []byte) uint64 {
	if len(name) >= prefixSize {
		return binary.BigEndian.Uint64(name)
	}
	var prefix uint64
	for _, c := range name {
		prefix = prefix<<8 | uint64(c)
	}
	return prefix << (8 * (prefixSize - len(name)))
}

// sortMembers orders members by their canonical bytes, and reports whether any moved.
func (r *jsonReader) sortMembers(members []member) bool {
	if slices.IsSortedFunc(members, r.compareMembers) {
		return false
	}
	r.sortFrom(members, 0)
	return true
}

func (r *jsonReader) compareMembers(a, b member) int {
	if a.prefix != b.prefix {
		return cmp.Compare(a.prefix, b.prefix)
	}
	return bytes.Compare(r.out[a.start:a.end], r.out[b.start:b.end])
}

// sortFrom sorts members whose names agree before offset, in time linear in those names.
func (r *jsonReader) sortFrom(members []member, offset int) {
	for ; len(members) >= radixFrom; offset++ {
		if offset > 0 && offset%prefixSize == 0 {
			r.loadPrefixes(members, offset)
		}
		ends := groupByByte(members, 8*(prefixSize-1-offset%prefixSize))
		// Looping on the largest group keeps the recursion shallow. The group at endText is
		// one name repeated, and needs no order.
		var largest []member
		start := uint32(0)
		for _, end := range ends[:endText] {
			group := members[start:end]
			if start = end; len(group) > len(largest) {
				group, largest = largest, group
			}
			if len(group) > 1 {
				r.sortFrom(group, offset+1)
			}
		}
		members = largest
	}
	slices.SortFunc(members, r.compareMembers)
}

func (r *jsonReader) loadPrefixes(members []member, offset int) {
	for i, m := range members {
		rest := r.out[int(m.start)+1+offset : m.end]
		if end := bytes.IndexByte(rest[:min(len(rest), prefixSize)], endText); end >= 0 {
			rest = rest[:end+1]
		}
		members[i].prefix = prefixOf(rest)
	}
}

// groupByByte orders members, in place, by one byte of their prefixes. It returns where each
// value's group ends.
func groupByByte(members []member, shift int) (ends [256]uint32) {
	for _, m := range members {
		ends[byte(m.prefix>>shift)]++
	}
	var next [256]uint32
	for c := 1; c < len(ends); c++ {
		next[c] = ends[c-1]
		ends[c] += ends[c-1]
	}
	for c, end := range ends {
		for next[c] < end {
			here := next[c]
			home := byte(members[here].prefix >> shift)
			members[here], members[next[home]] = members[next[home]], members[here]
			next[home]++
		}
	}
	return ends
}
