package identity

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// These are defaults: the command line is parsed after them.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// node is a JSON value, apart from how it is spelled.
type node struct {
	// kind is the value's first character, or # for a number.
	kind     byte
	text     string
	digits   int64
	exponent *big.Int
	elements []*node
	members  map[string]*node
}

var (
	texts = rapid.OneOf(
		rapid.String(),
		rapid.StringMatching(`(a shared prefix)?[ab"\\/\x00]{0,3}`),
		// Long enough that the objects around it are folded.
		rapid.Just(strings.Repeat("long", foldAbove/8)),
	)
	exponents = rapid.Custom(func(t *rapid.T) *big.Int {
		base, _ := new(big.Int).SetString(rapid.StringMatching(`-?(0|0|0|1000000000000000000|10{30})`).Draw(t, "base"), 10)
		return base.Add(base, big.NewInt(rapid.Int64Range(-8, 8).Draw(t, "offset")))
	})
)

func drawNode(t *rapid.T, depth int) *node {
	kinds := `{{["#tfn`
	if depth == 0 {
		kinds = kinds[3:]
	}
	n := &node{kind: rapid.SampledFrom([]byte(kinds)).Draw(t, "kind"), members: map[string]*node{}}
	switch n.kind {
	case '"':
		n.text = texts.Draw(t, "text")
	case '#':
		n.digits, n.exponent = rapid.Int64().Draw(t, "digits"), exponents.Draw(t, "exponent")
	case '[':
		for range rapid.IntRange(0, 4).Draw(t, "length") {
			n.elements = append(n.elements, drawNode(t, depth-1))
		}
	case '{':
		for range rapid.IntRange(0, 4).Draw(t, "length") {
			n.members[texts.Draw(t, "name")] = drawNode(t, depth-1)
		}
	}
	return n
}

func (n *node) names() []string { return slices.Sorted(maps.Keys(n.members)) }

func (n *node) spell(t *rapid.T) string {
	var parts []string
	spelled := map[byte]string{'t': "true", 'f': "false", 'n': "null"}[n.kind]
	switch n.kind {
	case '"':
		spelled = spellText(t, n.text)
	case '#':
		spelled = spellNumber(t, n.digits, n.exponent)
	case '[':
		for _, element := range n.elements {
			parts = append(parts, element.spell(t))
		}
		spelled = "[" + strings.Join(parts, ",") + "]"
	case '{':
		for _, name := range rapid.Permutation(n.names()).Draw(t, "order") {
			parts = append(parts, spellText(t, name)+":"+n.members[name].spell(t))
		}
		spelled = "{" + strings.Join(parts, ", ") + "}"
	}
	space := rapid.SampledFrom([]string{"", " ", "\r\n\t"})
	return space.Draw(t, "before") + spelled + space.Draw(t, "after")
}

func spellText(t *rapid.T, text string) string {
	var spelled strings.Builder
	escaped := rapid.Uint64().Draw(t, "escaped")
	for i, char := range text {
		short := strings.IndexRune("\"\\/\b\f\n\r\t", char)
		switch escape := escaped>>(i%64)&1 == 1; {
		case !escape && short >= 0:
			spelled.WriteString(`\` + `"\/bfnrt`[short:short+1])
		case !escape && char >= ' ':
			spelled.WriteRune(char)
		default:
			for _, unit := range utf16.AppendRune(nil, char) {
				fmt.Fprintf(&spelled, []string{`\u%04x`, `\u%04X`}[i%2], unit)
			}
		}
	}
	return `"` + spelled.String() + `"`
}

func spellNumber(t *rapid.T, digits int64, exponent *big.Int) string {
	zeros, places := rapid.IntRange(0, 5).Draw(t, "zeros"), rapid.IntRange(0, 25).Draw(t, "places")
	power := func(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
	spelled := new(big.Rat).SetFrac(new(big.Int).Mul(big.NewInt(digits), power(zeros)), power(places)).FloatString(places)
	exponent = new(big.Int).Add(exponent, big.NewInt(int64(places-zeros)))
	if exponent.Sign() == 0 {
		return spelled
	}
	return spelled + fmt.Sprintf(rapid.SampledFrom([]string{"e%d", "E%+d", "e%025d"}).Draw(t, "format"), exponent)
}

// change makes one small edit, anywhere in the value.
func (n *node) change(t *rapid.T) {
	children := slices.Clone(n.elements)
	for _, name := range n.names() {
		children = append(children, n.members[name])
	}
	choice := rapid.IntRange(0, 3).Draw(t, "change")
	switch {
	case len(children) > 0 && choice < 2:
		rapid.SampledFrom(children).Draw(t, "child").change(t)
	case len(n.members) > 0 && choice == 2:
		name := rapid.SampledFrom(n.names()).Draw(t, "renamed")
		n.members[name+"x"] = n.members[name]
		delete(n.members, name)
	case n.kind == '"' && choice < 3:
		n.text += rapid.StringN(1, 1, -1).Draw(t, "suffix")
	case n.kind == '#' && choice == 0:
		n.digits ^= 1
	case n.kind == '#' && choice == 1 && n.digits != 0:
		n.exponent.Add(n.exponent, big.NewInt(1))
	case n.kind == '[' && choice == 2:
		n.elements = append(n.elements, &node{kind: 'n'})
	default:
		*n = node{kind: '[', elements: []*node{new(*n)}}
	}
}

// Wide objects are sorted by radix, and the rest by comparison.
func TestWideObjectsSortLikeNarrowOnes(t *testing.T) {
	names := rapid.SliceOfNDistinct(rapid.StringMatching(`(|shared|a longer shared prefix)[abé\x00]{0,6}`), radixFrom, 4*radixFrom, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		var spelled, canonical []string
		for i, name := range names.Draw(t, "names") {
			spelled = append(spelled, fmt.Sprintf(`"%s":"%d"`, strings.ReplaceAll(name, "\x00", `\u0000`), i))
			canonical = append(canonical, fmt.Sprintf("\"%s\xff\"%d\xff", name, i))
		}
		slices.Sort(canonical)
		folded := sha256.Sum256([]byte("{" + strings.Join(canonical, "") + "}"))
		body := "{" + strings.Join(spelled, ",")
		if got, err := sumJSON([]byte(body+"}"), nil); err != nil || got != sha256.Sum256(append([]byte{tagFolded}, folded[:]...)) {
			t.Fatalf("got another order, or %v", err)
		}
		name, _, _ := strings.Cut(rapid.SampledFrom(spelled).Draw(t, "repeated"), ":")
		repeats := strings.Repeat(","+name+":0", rapid.SampledFrom([]int{1, 2 * radixFrom}).Draw(t, "repeats"))
		if _, err := sumJSON([]byte(body+repeats+"}"), nil); err == nil {
			t.Fatalf("%s was repeated unnoticed", name)
		}
	})
}

// digestsOf gives a value's identity as a whole payload and as a field, and its fingerprint.
func digestsOf(t *rapid.T, n *node) [3]Digest {
	return [3]Digest{
		identify(t, payloadPolicy(), post(n.spell(t))),
		identify(t, fieldsPolicy("id"), post(`{"z":`+drawNode(t, 1).spell(t)+`,"id":[`+n.spell(t)+`]}`)),
		fingerprint(t, typed(jsonType, n.spell(t))),
	}
}

func TestRespellingNeverChangesADigest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := drawNode(t, 4)
		if first, second := digestsOf(t, value), digestsOf(t, value); first != second {
			t.Fatalf("one value gave %x and %x", first, second)
		}
	})
}

func TestChangingTheValueAlwaysChangesADigest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := drawNode(t, 4)
		before := digestsOf(t, value)
		value.change(t)
		for i, after := range digestsOf(t, value) {
			if after == before[i] {
				t.Fatalf("digest %d did not change", i)
			}
		}
	})
}
