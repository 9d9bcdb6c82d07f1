package policy

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/onceward/onceward/server/internal/yamlfile"
)

// Enum is a generated enum whose zero value is named PREFIX_UNSPECIFIED.
type Enum interface {
	~int32
	protoreflect.Enum
}

// EnumText spells a value as a policy file does, such as payload-fields. Zero is empty.
func EnumText[E Enum](value E) string {
	return enumText(value.Descriptor(), value.Number())
}

func enumText(enum protoreflect.EnumDescriptor, number protoreflect.EnumNumber) string {
	value := enum.Values().ByNumber(number)
	switch {
	case number == 0:
		return ""
	case value == nil:
		return fmt.Sprint(number)
	}
	prefix := strings.TrimSuffix(string(enum.Values().ByNumber(0).Name()), "UNSPECIFIED")
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(string(value.Name()), prefix), "_", "-"))
}

// EnumChoices lists the spellings that EnumText gives.
func EnumChoices[E Enum]() []string {
	var choices []string
	for value := E(1); int(value) < value.Descriptor().Values().Len(); value++ {
		choices = append(choices, EnumText(value))
	}
	return choices
}

// synonyms are the short words that people use for a value.
var synonyms = map[string]string{
	"header": "requestheader", "payload": "fullpayload", "fields": "payloadfields",
	"second": "seconds", "minute": "minutes", "hour": "hours", "day": "days",
	"s": "seconds", "h": "hours", "d": "days",
}

// ParseEnum reads replay, Replay or MODE_REPLAY.
func ParseEnum[E Enum](text string) (E, error) {
	word := yamlfile.Fold(text)
	choices := EnumChoices[E]()
	for i, choice := range choices {
		value, short := E(i+1), yamlfile.Fold(choice)
		full := value.Descriptor().Values().ByNumber(value.Number()).Name()
		if word == short || synonyms[word] == short || word == yamlfile.Fold(string(full)) {
			return value, nil
		}
	}
	return 0, fmt.Errorf("%.40q is not one of %s", text, strings.Join(choices, ", "))
}
