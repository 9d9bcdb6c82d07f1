package interceptor

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/structpb"
)

// payloadOf returns a request as proto JSON.
//
// Some valid requests have none: an update mask of "*", an Any of a type that is not linked in.
// Such values are moved, as bytes, to the member "@opaque", where they still tell requests apart.
func payloadOf(message proto.Message) ([]byte, error) {
	payload, err := protojson.Marshal(message)
	if err == nil {
		return payload, nil
	}
	message = proto.Clone(message)
	opaque, err := extractOpaque(message)
	if err != nil {
		return nil, err
	}
	if payload, err = protojson.Marshal(message); err != nil {
		return nil, err
	}
	members, isObject := bytes.CutPrefix(payload, []byte("{"))
	if !isObject {
		return nil, errors.New("the message is not a JSON object")
	}
	if !bytes.HasPrefix(bytes.TrimSpace(members), []byte("}")) {
		opaque = append(opaque, ',')
	}
	return slices.Concat([]byte(`{"@opaque":`), opaque, members), nil
}

// extractOpaque empties the well-known messages that have no JSON form, and returns their bytes
// by path, as a JSON object.
func extractOpaque(message proto.Message) ([]byte, error) {
	opaque := map[string][]byte{}
	// The nil resolver leaves each Any unexpanded.
	walk := protorange.Options{Resolver: (*protoregistry.Types)(nil)}
	err := walk.Range(message.ProtoReflect(), func(path protopath.Values) (err error) {
		value, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok || value.Descriptor().ParentFile().Package() != "google.protobuf" {
			return nil
		}
		known := value.Interface()
		if _, err := protojson.Marshal(known); err == nil {
			return nil
		}
		opaque[path.Path.String()], err = proto.MarshalOptions{Deterministic: true}.Marshal(known)
		proto.Reset(known)
		if empty, ok := known.(*structpb.Value); ok {
			empty.Kind = &structpb.Value_NullValue{}
		}
		return err
	}, nil)
	if err != nil {
		return nil, err
	}
	return json.Marshal(opaque)
}
