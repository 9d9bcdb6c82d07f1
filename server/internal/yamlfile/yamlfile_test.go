package yamlfile

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

type route struct {
	PathPrefix string     `yaml:"pathPrefix"`
	Timeout    *Duration  `yaml:"timeout"`
	Retries    int32      `yaml:"retries"`
	Strict     bool       `yaml:"strict"`
	Methods    []string   `yaml:"methods"`
	Peer       netip.Addr `yaml:"peer"`
}

type config struct {
	Routes map[string]route `yaml:"routes"`
}

const clean = "routes:\n  pay:\n    pathPrefix: /pay\n    timeout: 90s\n    retries: 10\n    strict: true\n    methods: [POST]\n"

func TestSpellingsOfOneFileAgree(t *testing.T) {
	want := config{Routes: map[string]route{"pay": {
		PathPrefix: "/pay", Timeout: new(Duration(90 * time.Second)), Retries: 10, Strict: true, Methods: []string{"POST"},
	}}}
	for name, text := range map[string]string{
		"clean":            clean,
		"byte-order mark":  "\ufeff" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines":      "\n\n" + strings.ReplaceAll(clean, "\n", "  \n\n"),
		"document markers": "---\n" + clean + "---\n# nothing more\n",
		"key spelling":     strings.NewReplacer("pathPrefix", "path_prefix", "routes", "Routes").Replace(clean),
		"quoted scalars":   strings.NewReplacer("10", `"10"`, "true", `"Yes"`).Replace(clean),
		"leading zero":     strings.Replace(clean, "10", "010", 1),
		"list of one":      strings.Replace(clean, "[POST]", "POST", 1),
		"empty value":      clean + "    peer:\n",
		"merge":            clean + "    <<: {retries: 3, strict: false}\n",
		"JSON":             `{"routes":{"pay":{"pathPrefix":"/pay","timeout":"1m30s","retries":10,"strict":true,"methods":["POST"]}}}`,
	} {
		var got config
		if err := Decode("f.yaml", []byte(text), &got); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b netip.Addr) bool { return a == b })); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAnEmptyFileKeepsDefaults(t *testing.T) {
	for _, text := range []string{"", "\ufeff", "\r\n", "# later\n", "---\n", "retries:\n"} {
		got := route{Retries: 3}
		if err := Decode("f.yaml", []byte(text), &got); err != nil || got.Retries != 3 {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestAnchorsShareSettings(t *testing.T) {
	var got config
	err := Decode("f.yaml", []byte("routes:\n  a: &base {retries: 2, strict: true}\n  b: {<<: *base, retries: 5}\n  c: *base\n"), &got)
	if b, c := got.Routes["b"], got.Routes["c"]; err != nil || b.Retries != 5 || !b.Strict || c.Retries != 2 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestErrorsGiveTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		clean + "    timout: 1s\n":                             `f.yaml:8: routes.pay: unknown key "timout"; the keys here are pathPrefix, timeout,`,
		clean + "    Retries: 1\n":                             `f.yaml:8: routes.pay: key "Retries" is repeated; it is first on line 5`,
		clean + "  pay:\n":                                     `f.yaml:8: routes: key "pay" is repeated; it is first on line 2`,
		clean + "---\nroutes:\n":                               "f.yaml:8: a second YAML document",
		clean + "    peer: nowhere\n":                          "f.yaml:8: routes.pay.peer: ",
		clean + "    peer: *gone\n":                            "f.yaml:8: not valid YAML: unknown anchor",
		clean + "    peer: caf\xe9\n":                          "f.yaml:8: not valid YAML: ",
		"routes:\n\tpay: {}\n":                                 "f.yaml:2: not valid YAML: the line is indented with a tab",
		clean + "\tstrict: true\n":                             "f.yaml:8: not valid YAML: the line is indented with a tab",
		"routes:\n  a:\n    retries:\u00a01\n    strict: true": "f.yaml:3: not valid YAML: the line has a no-break space",
		"```yaml\n" + clean + "```\n":                          "f.yaml:1: not valid YAML: the line is a Markdown code fence",
		"routes: [a]":                                          "f.yaml:1: routes: expected a mapping",
		"routes:\n  a: {retries: 1.5}":                         `f.yaml:2: routes.a.retries: expected a whole number, not "1.5"`,
		"routes:\n  a: {retries: 9999999999}":                  "f.yaml:2: routes.a.retries: 9999999999 is out of range",
		"routes:\n  a: {strict: maybe}":                        "f.yaml:2: routes.a.strict: expected true or false",
		"routes:\n  a: {pathPrefix: [a]}":                      "f.yaml:2: routes.a.pathPrefix: expected a single value",
		"routes:\n  a: {timeout: 30}":                          `f.yaml:2: routes.a.timeout: "30" needs a unit`,
		"routes:\n  a:\n    methods: GET, POST":                "f.yaml:3: routes.a.methods: expected a list: write it as [a, b]",
		"routes:\n  a:\n    methods:\n    -\n":                 "f.yaml:4: routes.a.methods[0]: the item is empty",
		"routes:\n  a: &a {<<: *a}":                            "f.yaml:2: aliases or nesting go too far",
	} {
		if err := Decode("f.yaml", []byte(text), new(config)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestAliasesCannotMultiplyWork(t *testing.T) {
	text := "routes:\n  r0: &r0 {retries: 1}\n"
	for i := 1; i < 40; i++ {
		text += fmt.Sprintf("  r%d: &r%[1]d {<<: [*r%d, *r%[2]d]}\n", i, i-1)
	}
	if err := Decode("f.yaml", []byte(text), new(config)); err == nil || !strings.Contains(err.Error(), "go too far") {
		t.Errorf("got %v", err)
	}
}

func TestErrorAtFindsTheNearestLine(t *testing.T) {
	for path, want := range map[string]string{
		"routes pay retries":   "f.yaml:5: no",
		"routes pay methods 0": "f.yaml:7: no",
		"routes pay peer":      "f.yaml:2: no",
		"absent":               "f.yaml:1: no",
	} {
		if got := ErrorAt("f.yaml", []byte(clean), strings.Fields(path), "no").Error(); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"10m": 10 * time.Minute, "2 days": 48 * time.Hour, "1h30m": 90 * time.Minute, "1H 30M": 90 * time.Minute,
		"2d": 48 * time.Hour, "2D": 48 * time.Hour, " 1 Minute ": time.Minute, "1.5h": 90 * time.Minute,
		"250ms": 250 * time.Millisecond, "0": 0, "0s": 0, "1 week": 168 * time.Hour, "010s": 10 * time.Second,
	} {
		if got, _, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a length", "-1s": "not a length", "1 month": "not a length", "1m1h": "not a length", "1,5h": "needs a unit",
		"600": "needs a unit", "1h30": "needs a unit", "1M": "minutes or months", "9999999999d": "too long",
	} {
		if _, _, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte("routes:\n  a: &a {timeout: 2 days, peer: '::1'}\n  b: {<<: [*a], methods: !!str x}\n"))
	located := regexp.MustCompile(`^f\.yaml:[1-9]\d*: \S`)
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := Decode("f.yaml", data, new(config)); err != nil && !located.MatchString(err.Error()) {
			t.Errorf("an error with no place: %v", err)
		}
	})
}
