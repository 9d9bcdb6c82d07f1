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
	for len(text) > 0 {
		between, rest, _ := bytes.Cut(text, []byte(`"`))
		elements, text = elements+bytes.Count(between, []byte(",")), afterString(rest)
	}
	return elements
}

// afterString returns what follows the first quote that is not escaped.
func afterString(text []byte) []byte {
	for {
		inside, rest, _ := bytes.Cut(text, []byte(`"`))
		if backslashes := len(inside) - len(bytes.TrimRight(inside, `\`)); backslashes%2 == 0 {
			return rest
		}
		text = rest
	}
}
