// Package yamlfile reads configuration files strictly, and says where they are wrong.
//
// Struct fields are matched by their yaml tags, ignoring letter case, "-" and "_". An empty
// value leaves its field alone, unless the tag has the option "nonempty", which refuses it. A
// lone scalar serves as a list of one.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxBytes is the size of the largest file that Decode reads.
const MaxBytes = 16 << 20

// Error is a fault in a file. It prints as NAME:LINE: message.
type Error struct {
	Name    string
	Line    int
	Message string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s:%d: %s", e.Name, max(e.Line, 1), e.Message)
}

// Decode reads the one YAML document in data. An empty file leaves into as it is. Every
// error is an *Error.
func Decode[T any](name string, data []byte, into *T) error {
	root, fault := parse(data)
	if fault == nil && root != nil {
		fault = newDecoder(len(data)).decode(root, reflect.ValueOf(into).Elem(), "")
	}
	if fault != nil {
		fault.Name = name
		return fault
	}
	return nil
}

// ErrorAt reports a fault found after Decode, on the line of the value that the keys and list
// indexes in path lead to, or of its nearest parent that the file holds.
func ErrorAt(name string, data []byte, path []string, message string) error {
	fault := &Error{Name: name, Message: message}
	node, _ := parse(data)
	for _, step := range path {
		if node == nil {
			break
		}
		var line int
		if node, line = newDecoder(len(data)).child(node, step); node != nil {
			fault.Line = line
		}
	}
	return fault
}

func (d *decoder) child(parent *yaml.Node, step string) (node *yaml.Node, line int) {
	parent = resolve(parent)
	if parent.Kind == yaml.SequenceNode {
		if index, err := strconv.Atoi(step); err == nil && index >= 0 && index < len(parent.Content) {
			return parent.Content[index], parent.Content[index].Line
		}
		return nil, 0
	}
	members, _ := d.members(parent, "", func(key string) string { return key })
	for _, member := range members {
		if member.key.Value == step {
			return member.value, member.key.Line
		}
		if node == nil && Fold(member.key.Value) == Fold(step) {
			node, line = member.value, member.key.Line
		}
	}
	return node, line
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// Fold gives the spellings of one name, such as payload-fields and PAYLOAD_FIELDS, one form.
func Fold(name string) string {
	return strings.ToLower(separators.Replace(name))
}

// parse returns nil for a file with no content.
func parse(data []byte) (*yaml.Node, *Error) {
	if len(data) > MaxBytes {
		return nil, &Error{Message: fmt.Sprintf("the file is larger than %d MiB", MaxBytes>>20)}
	}
	var root *yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(data, err)
		case len(document.Content) == 0 || isEmpty(document.Content[0]):
		case root != nil:
			return nil, &Error{Line: document.Line, Message: "a second YAML document starts here; the file must hold one"}
		default:
			root = document.Content[0]
		}
	}
}
