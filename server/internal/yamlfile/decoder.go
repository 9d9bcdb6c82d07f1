package yamlfile

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Shorthand is implemented by a struct that may also be written as one scalar.
type Shorthand interface {
	SetShorthand(text string) error
}

// decoder fills values from the library's syntax tree. The library's own decoding names Go
// types in its errors, and takes quadratic time over a mapping's keys.
type decoder struct {
	// budget bounds the work that aliases can cause, and depth stops one that holds itself.
	budget, depth int
}

const maxDepth = 64

func newDecoder(fileSize int) *decoder {
	return &decoder{budget: 100_000 + 10*fileSize}
}

func (d *decoder) enter(node *yaml.Node) *Error {
	d.budget -= 1 + len(node.Content) + len(node.Value)/16
	if d.depth++; d.budget < 0 || d.depth > maxDepth {
		return faultAt(node, "", "aliases or nesting go too far")
	}
	return nil
}

func (d *decoder) leave() { d.depth-- }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isEmpty(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

func faultAt(node *yaml.Node, path, message string) *Error {
	if path != "" {
		message = path + ": " + message
	}
	return &Error{Line: node.Line, Message: message}
}

func (d *decoder) decode(node *yaml.Node, into reflect.Value, path string) *Error {
	node = resolve(node)
	defer d.leave()
	if fault := d.enter(node); fault != nil || isEmpty(node) {
		return fault
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch target := into.Addr().Interface().(type) {
	case *yaml.Node, yaml.Unmarshaler:
		return decodeWithLibrary(node, into, path)
	case encoding.TextUnmarshaler:
		return decodeScalar(node, into, path)
	case Shorthand:
		if node.Kind == yaml.ScalarNode {
			if err := target.SetShorthand(node.Value); err != nil {
				return faultAt(node, path, err.Error())
			}
			return nil
		}
	}
	switch into.Kind() {
	case reflect.Struct:
		return d.decodeStruct(node, into, path)
	case reflect.Map:
		return d.decodeMap(node, into, path)
	case reflect.Slice:
		return d.decodeList(node, into, path)
	default:
		return decodeScalar(node, into, path)
	}
}

func decodeScalar(node *yaml.Node, into reflect.Value, path string) *Error {
	if node.Kind != yaml.ScalarNode {
		return faultAt(node, path, "expected a single value, not a list or a mapping")
	}
	// Quotes do not turn a number or a truth value into something else, and 0400 is not octal.
	_, custom := into.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case custom:
	case into.Kind() == reflect.Bool:
		word := strings.ToLower(node.Value)
		if !slices.Contains([]string{"true", "yes", "on", "false", "no", "off"}, word) {
			return faultAt(node, path, fmt.Sprintf("expected true or false, not %.40q", node.Value))
		}
		into.SetBool(word == "true" || word == "yes" || word == "on")
		return nil
	case into.CanInt():
		number, err := strconv.ParseInt(strings.ReplaceAll(node.Value, "_", ""), 10, into.Type().Bits())
		if errors.Is(err, strconv.ErrRange) {
			return faultAt(node, path, fmt.Sprintf("%.40s is out of range", node.Value))
		} else if err != nil {
			return faultAt(node, path, fmt.Sprintf("expected a whole number, not %.40q", node.Value))
		}
		into.SetInt(number)
		return nil
	}
	return decodeWithLibrary(node, into, path)
}

func decodeWithLibrary(node *yaml.Node, into reflect.Value, path string) *Error {
	err := node.Decode(into.Addr().Interface())
	if _, mistyped := errors.AsType[*yaml.TypeError](err); mistyped {
		return faultAt(node, path, "this kind of value does not belong here")
	} else if err != nil {
		return faultAt(node, path, libraryPrefix.ReplaceAllString(err.Error(), ""))
	}
	return nil
}

func (d *decoder) decodeList(node *yaml.Node, into reflect.Value, path string) *Error {
	items := node.Content
	switch {
	case node.Kind == yaml.MappingNode:
		return faultAt(node, path, "expected a list")
	case node.Kind == yaml.ScalarNode && strings.Contains(node.Value, ","):
		return faultAt(node, path, "expected a list: write it as [a, b]")
	case node.Kind == yaml.ScalarNode:
		items = []*yaml.Node{node}
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		if isEmpty(resolve(item)) {
			return faultAt(item, itemPath, "the item is empty")
		}
		if fault := d.decode(item, into.Index(i), itemPath); fault != nil {
			return fault
		}
	}
	return nil
}
