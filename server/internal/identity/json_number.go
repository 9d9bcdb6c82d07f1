package identity

import (
	"bytes"
	"strconv"
)

// maxSmallExponent is how many digits of an exponent fit an int64 with room to add to it.
const maxSmallExponent = 18

// number reads a number and writes it as digits with no zero at either end, times a power of
// ten. It never expands the power, so the cost is that of the text.
func (r *jsonReader) number() error {
	negative := r.accept('-')
	whole := r.digits()
	if len(whole) == 0 {
		return r.invalid("expected a value")
	}
	if whole[0] == '0' && len(whole) > 1 {
		r.pos -= len(whole)
		return r.invalid("a number has a leading zero")
	}
	var fraction, exponent []byte
	if r.accept('.') {
		if fraction = r.digits(); len(fraction) == 0 {
			return r.invalid("expected a digit")
		}
	}
	negativeExponent := false
	if r.accept('e') || r.accept('E') {
		negativeExponent = !r.accept('+') && r.accept('-')
		if exponent = r.digits(); len(exponent) == 0 {
			return r.invalid("expected a digit")
		}
	}

	fraction = trimTrailingZeros(fraction)
	shift := -len(fraction)
	if whole[0] == '0' {
		whole, fraction = nil, bytes.TrimLeft(fraction, "0")
	} else if len(fraction) == 0 {
		significant := trimTrailingZeros(whole)
		whole, shift = significant, len(whole)-len(significant)
	}
	out := append(r.out, tagNumber)
	if len(whole)+len(fraction) > 0 {
		if negative {
			out = append(out, '-')
		}
		out = append(append(out, whole...), fraction...)
		if shift != 0 || exponent != nil {
			out = appendExponent(out, negativeExponent, exponent, int64(shift))
		}
	}
	r.out = append(out, endText)
	return nil
}

// accept steps over the very next byte if it is c.
func (r *jsonReader) accept(c byte) bool {
	if r.pos == len(r.in) || r.in[r.pos] != c {
		return false
	}
	r.pos++
	return true
}

func (r *jsonReader) digits() []byte {
	in, start, end := r.in, r.pos, r.pos
	for end < len(in) && in[end]-'0' <= 9 {
		end++
	}
	r.pos = end
	return in[start:end]
}

func trimTrailingZeros(digits []byte) []byte {
	for len(digits) > 0 && digits[len(digits)-1] == '0' {
		digits = digits[:len(digits)-1]
	}
	return digits
}

// appendExponent appends "e" and the exponent plus shift, unless that is zero.
func appendExponent(out []byte, negative bool, digits []byte, shift int64) []byte {
	if digits = bytes.TrimLeft(digits, "0"); len(digits) > maxSmallExponent {
		if negative {
			return appendSum(append(out, "e-"...), digits, -shift)
		}
		return appendSum(append(out, 'e'), digits, shift)
	}
	var exponent int64
	for _, digit := range digits {
		exponent = exponent*10 + int64(digit-'0')
	}
	if negative {
		exponent = -exponent
	}
	if exponent += shift; exponent == 0 {
		return out
	}
	return strconv.AppendInt(append(out, 'e'), exponent, 10)
}

// appendSum appends digits + delta, where delta is far the smaller. It adds in decimal because
// math/big takes more than linear time to parse.
func appendSum(out, digits []byte, delta int64) []byte {
	start := len(out)
	out = append(append(out, '0'), digits...)
	for i := len(out) - 1; delta != 0; i-- {
		delta += int64(out[i] - '0')
		digit := (delta%10 + 10) % 10
		out[i], delta = '0'+byte(digit), (delta-digit)/10
	}
	return append(out[:start], bytes.TrimLeft(out[start:], "0")...)
}
