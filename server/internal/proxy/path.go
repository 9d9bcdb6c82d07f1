package proxy

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// prefix is a route's path, with no final slash, so the root is empty.
type prefix struct {
	exact  string // as a well-behaved client sends it
	folded string
}

func (p prefix) String() string { return cmp.Or(p.exact, "/") }

func parsePrefix(text string) (prefix, error) {
	plain, err := url.PathUnescape(norm.NFC.String(strings.TrimSuffix(text, "/")))
	switch {
	case !strings.HasPrefix(text, "/"):
		return prefix{}, errors.New("prefix must be a path that starts with /")
	case strings.ContainsAny(text, "*{}") || strings.Contains(text, "/:"):
		return prefix{}, errors.New("prefix takes no pattern; it covers every path below it")
	}
	exact := (&url.URL{Path: plain}).EscapedPath()
	folded, foldErr := foldPath(exact)
	if err != nil || foldErr != nil || folded != foldCase(plain) {
		return prefix{}, errors.New("prefix must be a plain path, with no query, parameter, backslash, or empty or dot segment")
	}
	return prefix{exact: exact, folded: folded}, nil
}

// covers reports whether path is the prefix or lies below it.
func covers(prefix, path string) bool {
	rest, found := strings.CutPrefix(path, prefix)
	return found && (rest == "" || rest[0] == '/')
}

var formatSuffix = regexp.MustCompile(`^\.[a-z][a-z0-9_]*$`)

// addsFormat reports whether path is the prefix with a suffix such as .json, which Rails and
// others hand to the prefix's own handler.
func addsFormat(prefix, path string) bool {
	rest, found := strings.CutPrefix(path, prefix)
	return found && formatSuffix.MatchString(rest)
}

// pathAsSent avoids URL.EscapedPath where it would respell the path, turning %2F into a slash.
func pathAsSent(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	return u.EscapedPath()
}

const maxDecodings = 3

// foldPath returns the most lenient reading that a backend might give a path: decoded, in lower
// case, with backslashes as slashes, and without empty segments, parameters or padding. Every
// stricter reading falls under a prefix only if this one does. It refuses the spellings for which
// that would not hold.
func foldPath(path string) (string, error) {
	if isFolded(path) {
		return path, nil
	}
	if strings.HasPrefix(path, "//") || strings.HasPrefix(path, `/\`) {
		return "", errors.New("the path starts with two slashes, which some servers read as a host")
	}
	var folded strings.Builder
	for sent := range strings.SplitSeq(path, "/") {
		for round := 0; ; round++ {
			decoded := decodePercents(sent)
			if decoded == sent {
				break
			}
			if sent = decoded; round == maxDecodings {
				return "", errors.New("the path is percent-encoded more than three times over")
			}
		}
		sent = strings.ReplaceAll(sent, `\`, "/")
		if _, parameters, _ := strings.Cut(sent, ";"); strings.Contains(parameters, "/") {
			return "", errors.New("the path has an encoded slash or a backslash in a ;parameter")
		}
		for segment := range strings.SplitSeq(sent, "/") {
			if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
				segment = segment[:end]
			}
			if segment = strings.TrimFunc(segment, func(r rune) bool { return r <= ' ' }); segment == "." || segment == ".." {
				return "", errors.New("the path has a . or .. segment")
			}
			if segment = strings.TrimRight(segment, ". "); segment != "" {
				folded.WriteString("/" + foldCase(segment))
			}
		}
	}
	return folded.String(), nil
}

// isFolded spares the usual path any allocation.
func isFolded(path string) bool {
	for i := range len(path) {
		switch c := path[i]; {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', c == '-', c == '_':
		case c == '/' && i+1 < len(path) && path[i+1] != '/':
		default:
			return false
		}
	}
	return true
}

// foldCase goes through upper case so that letters such as ſ and ı meet s and i. It also joins
// a letter to its accent.
func foldCase(text string) string { return strings.ToLower(strings.ToUpper(norm.NFC.String(text))) }

// decodePercents leaves a malformed escape as it is, as lenient servers do.
func decodePercents(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if value, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c, i = byte(value), i+2
			}
		}
		decoded = append(decoded, c)
	}
	return string(decoded)
}
