package yamlfile

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	libraryPrefix = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

func syntaxError(data []byte, err error) *Error {
	prefix := libraryPrefix.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(prefix[1])
	message := strings.TrimPrefix(err.Error(), prefix[0])
	// The library gives no line for these two.
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		line = lineOf(data, bytes.Index(data, []byte("*"+anchor[1])))
	} else if strings.Contains(message, "UTF-8") || strings.Contains(message, "control characters") {
		line = lineOf(data, bytes.IndexFunc(data, func(r rune) bool {
			return r == utf8.RuneError || r == 0x7f || r < ' ' && r != '\t' && r != '\r' && r != '\n'
		}))
	} else if at, habit := habitNear(data, line); habit != "" {
		line, message = at, habit
	}
	return &Error{Line: line, Message: "not valid YAML: " + message}
}

// habits break YAML, are hard to see, and get no telling message from the library.
var habits = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`^ *\t\s*[^\s#]`), "the line is indented with a tab; use spaces"},
	{regexp.MustCompile(`^[ -]*\x{A0}|^[^#"']*:\x{A0}`), "the line has a no-break space (U+00A0); use a plain space"},
	{regexp.MustCompile("^\\s*```"), "the line is a Markdown code fence; remove it"},
}

// habitNear looks at a line and its neighbours, since the library may blame either.
func habitNear(data []byte, line int) (at int, message string) {
	for text := range bytes.Lines(data) {
		if at++; at > line+1 {
			break
		}
		for _, habit := range habits {
			if at >= line-1 && habit.pattern.Match(text) {
				return at, habit.message
			}
		}
	}
	return 0, ""
}

func lineOf(data []byte, offset int) int {
	return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n"))
}
