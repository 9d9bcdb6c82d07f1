package policy

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// Setting is one field of a resource, spelled as a policy file would spell it.
type Setting struct {
	Field string
	// Text is empty for a field that is unset or false.
	Text string
}

// Describe lists every field of a policy, an API or a group.
func Describe(resource proto.Message) []Setting {
	message := resource.ProtoReflect()
	fields := message.Descriptor().Fields()
	settings := make([]Setting, fields.Len())
	for i := range settings {
		field := fields.Get(i)
		settings[i].Field = field.JSONName()
		if message.Has(field) {
			settings[i].Text = valueText(field, message.Get(field))
		}
	}
	return settings
}

func valueText(field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch {
	case field.IsList():
		items := make([]string, value.List().Len())
		for i := range items {
			items[i] = value.List().Get(i).String()
		}
		return "[" + strings.Join(items, ", ") + "]"
	case field.Enum() != nil:
		return enumText(field.Enum(), value.Enum())
	case field.Kind() == protoreflect.BoolKind && !value.Bool():
		return ""
	case field.Message() != nil:
		switch message := value.Message().Interface().(type) {
		case *pb.Window:
			return WindowText(message)
		case *durationpb.Duration:
			return message.AsDuration().String()
		}
	}
	return value.String()
}

// difference compares an entry with the stored one, which may be nil.
func difference(stored, e *entry) *pb.ResourceChange {
	change := &pb.ResourceChange{Name: e.name, Created: stored == nil}
	after := Describe(e.content())
	before := make([]Setting, len(after))
	if stored != nil {
		before = Describe(stored.content())
	}
	for i, setting := range after {
		if setting.Text != before[i].Text {
			change.Fields = append(change.Fields, &pb.FieldChange{Field: setting.Field, Before: before[i].Text, After: setting.Text})
		}
	}
	return change
}
