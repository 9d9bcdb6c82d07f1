package interceptor

import (
	"crypto/rand"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

func TestWhichNativeCallsAreChecked(t *testing.T) {
	for options, want := range map[string]bool{
		``:                                   true,
		`idempotency_level: IDEMPOTENT`:      false,
		`idempotency_level: NO_SIDE_EFFECTS`: false,
		`[google.api.http] {put: "/a"}`:      false,
		`[google.api.http] {post: "/a"} idempotency_level: IDEMPOTENT`:    true,
		`[google.api.http] {get: "/a" additional_bindings {patch: "/a"}}`: true,
		`[google.api.http] {get: "/a" additional_bindings {put: "/a"}}`:   false,
		`[google.api.http] {custom {kind: "HEAD" path: "/a"}}`:            false,
		`[google.api.http] {custom {kind: "*" path: "/a"}}`:               true,
		`[google.api.http] {put: "/a"} [idempotency.v1.idempotent] {}`:    true,
		`[idempotency.v1.idempotent] {disabled: true}`:                    false,
	} {
		name := "p" + rand.Text()
		var described descriptorpb.FileDescriptorProto
		err := prototext.Unmarshal([]byte(`name: "`+name+`" package: "`+name+`" message_type {name: "M"}
			service {name: "S" method {name: "Do" input_type: "M" output_type: "M" options {`+options+`}}}`), &described)
		if err != nil {
			t.Fatal(err)
		}
		file, err := protodesc.NewFile(&described, nil)
		if err != nil {
			t.Fatal(err)
		}
		if err := protoregistry.GlobalFiles.RegisterFile(file); err != nil {
			t.Fatal(err)
		}
		if got := ruleFor("/" + name + ".S/Do").checked; got != want {
			t.Errorf("options {%s}: checked is %v, want %v", options, got, want)
		}
	}
	if !ruleFor("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo").exempt {
		t.Error("reflection is not exempt")
	}
}
