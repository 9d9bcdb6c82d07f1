package identity

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// text reads a string, from its opening quote.
func (r *jsonReader) text() error {
	r.pos++
	r.out = append(r.out, tagString)
	for {
		rest := r.in[r.pos:]
		plain := plainRun(rest)
		r.out = append(r.out, rest[:plain]...)
		r.pos += plain
		switch {
		case plain == len(rest) || rest[plain] < ' ':
			return r.invalid("a string holds a control character")
		case rest[plain] == '"':
			r.pos++
			r.out = append(r.out, endText)
			return nil
		}
		if err := r.escape(); err != nil {
			return err
		}
	}
}

// plainRun counts the bytes before the first quote, backslash or control character.
func plainRun(text []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(text); n += 8 {
		word := binary.LittleEndian.Uint64(text[n:])
		// An ASCII byte gains its high bit in a subtraction only if it is below what is subtracted.
		stops := ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones) | (word - ones*' ')
		if stops &= ^word & highs; stops != 0 {
			return n + bits.TrailingZeros64(stops)/8
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

func (r *jsonReader) escape() error {
	rest := r.in[r.pos:]
	if len(rest) > 1 && unescaped[rest[1]] != 0 {
		r.pos, r.out = r.pos+2, append(r.out, unescaped[rest[1]])
		return nil
	}
	char, size := codeUnit(rest), len(`\u0000`)
	if char < 0 {
		return r.invalid("a string holds a bad escape")
	}
	if utf16.IsSurrogate(char) {
		if char = utf16.DecodeRune(char, codeUnit(rest[size:])); char == utf8.RuneError {
			return r.invalid("a string holds a lone surrogate")
		}
		size *= 2
	}
	r.pos, r.out = r.pos+size, utf8.AppendRune(r.out, char)
	return nil
}

// codeUnit reads a \u escape at the start of text, or returns -1.
func codeUnit(text []byte) rune {
	var unit [2]byte
	if len(text) < len(`\u0000`) || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	if _, err := hex.Decode(unit[:], text[2:6]); err != nil {
		return -1
	}
	return rune(binary.BigEndian.Uint16(unit[:]))
}
