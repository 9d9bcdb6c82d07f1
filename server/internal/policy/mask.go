package policy

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// mask is a checked update mask.
type mask struct {
	// whole is set for "*".
	whole bool
	paths [][]protoreflect.FieldDescriptor
}

// readMask takes paths by proto name or JSON name. With none, it takes the fields that are set.
func readMask(given *fieldmaskpb.FieldMask, update proto.Message) (mask, error) {
	message := update.ProtoReflect()
	m := mask{whole: slices.Contains(given.GetPaths(), "*")}
	if m.whole && len(given.GetPaths()) > 1 {
		return m, invalid("updateMask", "* cannot be combined with other paths")
	}
	if m.whole || len(given.GetPaths()) == 0 {
		fields := message.Descriptor().Fields()
		for i := range fields.Len() {
			if m.whole || message.Has(fields.Get(i)) {
				m.paths = append(m.paths, []protoreflect.FieldDescriptor{fields.Get(i)})
			}
		}
		return m, nil
	}
	for _, text := range given.GetPaths() {
		var path []protoreflect.FieldDescriptor
		parent := message.Descriptor()
		for step := range strings.SplitSeq(strings.TrimSpace(text), ".") {
			var field protoreflect.FieldDescriptor
			if parent != nil {
				field = cmp.Or(parent.Fields().ByTextName(step), parent.Fields().ByJSONName(step))
			}
			if field == nil {
				return m, invalid("updateMask", "%.80q is not a field of %s", text, message.Descriptor().Name())
			}
			path, parent = append(path, field), field.Message()
		}
		m.paths = append(m.paths, path)
	}
	return m, nil
}

// merge copies the masked fields of update into target, and clears those that update lacks.
func (m mask) merge(target, update proto.Message) {
	update = proto.Clone(update)
	for _, path := range m.paths {
		to, from, leaf := target.ProtoReflect(), update.ProtoReflect(), path[len(path)-1]
		for _, field := range path[:len(path)-1] {
			to, from = to.Mutable(field).Message(), from.Get(field).Message()
		}
		if from.Has(leaf) {
			to.Set(leaf, from.Get(leaf))
		} else {
			to.Clear(leaf)
		}
	}
}

// readUpdate checks the two halves of an update request.
func readUpdate(field string, given *fieldmaskpb.FieldMask, update proto.Message) (mask, error) {
	if err := checkKnown(field, update); err != nil {
		return mask{}, err
	}
	return readMask(given, update)
}
