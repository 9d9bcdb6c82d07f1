// Package frame builds PipelineService's messages, for both ends of the stream. Each call or
// answer is encoded where it is made, so one that cannot be encoded fails alone.
package frame

import (
	"bytes"
	"runtime"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const (
	// The field number of both PipelineRequest.calls and PipelineResponse.answers.
	partsField = 1
	fullBytes  = 256 << 10
)

// Part is an encoded call or answer.
type Part struct {
	encoded []byte
	// Withdrawn, once it is closed, keeps the part from being sent. It may be nil.
	Withdrawn <-chan struct{}
}

// Encode encodes a PipelineCall or a PipelineAnswer.
func Encode(message proto.Message) (Part, error) {
	size := proto.Size(message)
	head := protowire.AppendTag(make([]byte, 0, size+6), partsField, protowire.BytesType)
	head = protowire.AppendVarint(head, uint64(size))
	encoded, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(head, message)
	return Part{encoded: encoded}, err
}

func (p Part) unlessWithdrawn() []byte {
	select {
	case <-p.Withdrawn:
		return nil
	default:
		return p.encoded
	}
}

// Fill puts first, and the parts that are waiting, into an empty PipelineRequest or
// PipelineResponse. It returns how many it took, and waits for none.
func Fill(message proto.Message, first Part, waiting <-chan Part) (parts int) {
	// Goroutines that are about to add a part get their turn first.
	runtime.Gosched()
	taken := append(make([][]byte, 0, 64), first.unlessWithdrawn())
	for size := len(taken[0]); len(waiting) > 0 && size < fullBytes; {
		next := (<-waiting).unlessWithdrawn()
		taken, size = append(taken, next), size+len(next)
	}
	encoded := taken[0]
	if len(taken) > 1 {
		encoded = bytes.Join(taken, nil)
	}
	message.ProtoReflect().SetUnknown(encoded)
	return len(taken)
}
