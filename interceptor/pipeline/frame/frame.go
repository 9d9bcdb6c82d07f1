// Package frame builds PipelineService's messages, for both ends of the stream. Each call or
// answer is encoded where it is made, so one that cannot be encoded fails alone.
package frame

import (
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
type Part []byte

// Encode encodes a PipelineCall or a PipelineAnswer.
func Encode(message proto.Message) (Part, error) {
	size := proto.Size(message)
	part := protowire.AppendTag(make([]byte, 0, size+6), partsField, protowire.BytesType)
	part = protowire.AppendVarint(part, uint64(size))
	return proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(part, message)
}

// Fill puts first, and the parts that are waiting, into an empty PipelineRequest or
// PipelineResponse. It returns how many that is, and waits for none.
func Fill(message proto.Message, first Part, waiting <-chan Part) (parts int) {
	// Goroutines that are about to add a part get their turn first.
	runtime.Gosched()
	encoded := first
	for parts = 1; len(waiting) > 0 && len(encoded) < fullBytes; parts++ {
		encoded = append(encoded, <-waiting...)
	}
	message.ProtoReflect().SetUnknown([]byte(encoded))
	return parts
}
