package yamlfile

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

type member struct{ key, value *yaml.Node }

// members lists a mapping's own members, then those it merges in with "<<" and does not
// override. Keys with the same canonical form are one key.
func (d *decoder) members(node *yaml.Node, path string, canonical func(string) string) ([]member, *Error) {
	defer d.leave()
	if fault := d.enter(node); fault != nil {
		return nil, fault
	}
	if node.Kind != yaml.MappingNode {
		return nil, faultAt(node, path, "expected a mapping of the form key: value")
	}
	var members []member
	var merged []*yaml.Node
	lines := make(map[string]int, len(node.Content)/2)
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		if key.Kind != yaml.ScalarNode {
			return nil, faultAt(key, path, "a key must be a single word")
		}
		if first, repeated := lines[canonical(key.Value)]; repeated {
			return nil, faultAt(key, path, fmt.Sprintf("key %.80q is repeated; it is first on line %d", key.Value, first))
		}
		lines[canonical(key.Value)] = key.Line
		switch {
		case key.ShortTag() != "!!merge":
			members = append(members, member{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, source := range merged {
		inherited, fault := d.members(resolve(source), path, canonical)
		if fault != nil {
			return nil, fault
		}
		for _, member := range inherited {
			if _, overridden := lines[canonical(member.key.Value)]; !overridden {
				lines[canonical(member.key.Value)] = member.key.Line
				members = append(members, member)
			}
		}
	}
	return members, nil
}

func (d *decoder) decodeMap(node *yaml.Node, into reflect.Value, path string) *Error {
	members, fault := d.members(node, path, func(key string) string { return key })
	if fault != nil {
		return fault
	}
	into.Set(reflect.MakeMapWithSize(into.Type(), len(members)))
	for _, member := range members {
		value := reflect.New(into.Type().Elem()).Elem()
		if fault := d.decode(member.value, value, join(path, member.key.Value)); fault != nil {
			return fault
		}
		into.SetMapIndex(reflect.ValueOf(member.key.Value).Convert(into.Type().Key()), value)
	}
	return nil
}

func (d *decoder) decodeStruct(node *yaml.Node, into reflect.Value, path string) *Error {
	members, fault := d.members(node, path, Fold)
	if fault != nil {
		return fault
	}
	fields := fieldsOf(into)
	for _, member := range members {
		key := Fold(member.key.Value)
		i := slices.IndexFunc(fields, func(f structField) bool { return Fold(f.name) == key })
		if i < 0 {
			return faultAt(member.key, path, fmt.Sprintf("unknown key %.80q; the keys here are %s", member.key.Value, keyList(fields)))
		}
		field := fields[i]
		if fault := d.decode(member.value, field.value, join(path, field.name)); fault != nil {
			return fault
		}
		if field.nonempty && field.value.IsZero() {
			return faultAt(member.key, join(path, field.name), "the value is missing; give one, or remove the key")
		}
	}
	return nil
}

type structField struct {
	name     string
	value    reflect.Value
	nonempty bool
}

func fieldsOf(parent reflect.Value) []structField {
	var fields []structField
	for field, value := range parent.Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch {
		case option == "inline":
			fields = append(fields, fieldsOf(value)...)
		case field.IsExported() && name != "-":
			fields = append(fields, structField{cmp.Or(name, strings.ToLower(field.Name)), value, option == "nonempty"})
		}
	}
	return fields
}

func keyList(fields []structField) string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.name
	}
	return strings.Join(names, ", ")
}

// join extends a path for a message, quoting a key that is long or not plain text.
func join(path, key string) string {
	if len(key) > 80 || strings.ContainsFunc(key, func(r rune) bool { return !strconv.IsPrint(r) }) {
		key = fmt.Sprintf("%.80q", key)
	}
	if path == "" {
		return key
	}
	return path + "." + key
}
