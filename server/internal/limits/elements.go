package limits

import (
	"bytes"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/onceward/onceward/interceptor/refusal"
)

const (
	// ElementBytes is what an element of a list or map takes once decoded. It may be sent in two.
	ElementBytes = 128
	maxElements  = 250_000
)

func (r *request) growToDecoded(size, elements int) error {
	if elements > maxElements {
		return refusal.New(refusal.RequestTooLarge, fmt.Sprintf("the call has over %d headers or other elements", maxElements))
	}
	return r.Grow(size + elements*ElementBytes)
}

// protoElements counts without decoding. It stops at a fault, which decoding then reports.
func protoElements(wire []byte, message protoreflect.MessageDescriptor) (elements int) {
	for len(wire) > 0 && elements <= maxElements {
		number, kind, tagSize := protowire.ConsumeTag(wire)
		_, _, size := protowire.ConsumeField(wire)
		if size < 0 {
			break
		}
		if field := message.Fields().ByNumber(number); field != nil && kind == protowire.BytesType {
			if field.Cardinality() == protoreflect.Repeated {
				elements++
			}
			if field.Message() != nil {
				inner, _ := protowire.ConsumeBytes(wire[tagSize:])
				elements += protoElements(inner, field.Message())
			}
		}
		wire = wire[size:]
	}
	return elements
}

// jsonElements counts the commas outside strings.
func jsonElements(text []byte) (elements int) {
	for i, quoted := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"' && quoted:
			quoted = false
		case c == '"':
			// Base64 is skipped in one search. A search for each escaped quote would be slower than this loop.
			plain, _, _ := bytes.Cut(text[i+1:], []byte(`"`))
			i, quoted = i+len(bytes.TrimRight(plain, `\`)), true
		case c == ',' && !quoted:
			elements++
		}
	}
	return elements
}
