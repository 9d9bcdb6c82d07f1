package proxy

import (
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var parameters = regexp.MustCompile(`;[^/]*`)

// habits are what backends do to a path before they route it, in any order.
var habits = []func(string) string{
	strings.ToLower,
	path.Clean,
	func(p string) string { return strings.ReplaceAll(p, `\`, "/") },
	func(p string) string { return parameters.ReplaceAllString(p, "") },
	func(p string) string {
		if decoded, err := url.PathUnescape(p); err == nil {
			return decoded
		}
		return p
	},
}

func TestAPathThatAnyBackendReadsAsGuardedIsCheckedOrRefused(t *testing.T) {
	guarded := &route{checked: new(router)}
	guarded.prefix, _ = parsePrefix("/pay")
	exempt := new(route)
	exempt.prefix, _ = parsePrefix("/pay/hook")
	routes := &router{routes: []*route{exempt, guarded, {}}}
	segments := rapid.SampledFrom([]string{"pay", "pay", "PAY", "%70ay", "hook", "Hook", "x", "", ".", "..", "%2e%2e", "%252e"})
	joints := rapid.SampledFrom([]string{"/", "/", "/", "//", "%2F", `\`, "%5c", ";", ";a/", "%3B", "%252F"})

	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			sent := "/" + segments.Draw(t, "segment")
			for range rapid.IntRange(0, 4).Draw(t, "depth") {
				sent += joints.Draw(t, "joint") + segments.Draw(t, "segment")
			}
			folded, err := foldPath(sent)
			if err != nil {
				continue
			}
			if chosen, refused := routes.choose(sent, folded, true); refused != nil || chosen == guarded {
				continue
			}
			reading := sent
			for _, habit := range rapid.Permutation(habits).Draw(t, "habits") {
				if reading = habit(reading); covers("/pay", reading) && !covers("/pay/hook", reading) {
					t.Fatalf("%s passes unchecked, and a backend may read it as %s", sent, reading)
				}
			}
		}
	})
}
