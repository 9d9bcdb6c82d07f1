package pipeline

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// unpooled is for the calls that go alone. It replaces grpc-go's codec, which clears a buffer of
// 1 MiB for any message over 32 KiB.
var unpooled = grpc.ForceCodecV2(unpooledCodec{})

type unpooledCodec struct{}

func (unpooledCodec) Name() string { return "proto" }

func (unpooledCodec) Marshal(message any) (mem.BufferSlice, error) {
	encoded, err := proto.Marshal(message.(proto.Message))
	return mem.BufferSlice{mem.SliceBuffer(encoded)}, err
}

func (unpooledCodec) Unmarshal(encoded mem.BufferSlice, into any) error {
	return proto.Unmarshal(encoded.Materialize(), into.(proto.Message))
}
