package yamlfile

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// Duration is a length of time written as 10m, 2 days, 1h30m or 2d.
type Duration time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	total, _, err := ParseDuration(string(text))
	*d = Duration(total)
	return err
}

const day = 24 * time.Hour

var (
	durationTerm = regexp.MustCompile(`^(\d{1,19}(?:\.\d{1,9})?)\s*([a-zA-Z]*)\s*`)

	units = map[string]time.Duration{
		"ms": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
		"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

// ParseDuration returns the length of time that text spells, and the finest unit it uses.
func ParseDuration(text string) (total, finest time.Duration, err error) {
	rest := strings.TrimSpace(text)
	if rest == "0" {
		return 0, time.Second, nil
	}
	sum := new(big.Rat)
	for rest != "" || finest == 0 {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, 0, notDuration(text)
		}
		unit := units[strings.ToLower(term[2])]
		switch {
		case term[2] == "":
			return 0, 0, fmt.Errorf("%.40q needs a unit: s, m, h or d", text)
		case term[2] == "M" && term[0] == strings.TrimSpace(text):
			return 0, 0, fmt.Errorf("%.40q could be minutes or months: write %sm, or use days", text, term[1])
		case unit == 0, finest != 0 && unit >= finest:
			return 0, 0, notDuration(text)
		}
		amount, _ := new(big.Rat).SetString(term[1])
		sum.Add(sum, amount.Mul(amount, big.NewRat(int64(unit), 1)))
		finest, rest = unit, rest[len(term[0]):]
	}
	nanoseconds := new(big.Int).Quo(sum.Num(), sum.Denom())
	if !nanoseconds.IsInt64() {
		return 0, 0, fmt.Errorf("%.40q is too long a time", text)
	}
	return time.Duration(nanoseconds.Int64()), finest, nil
}

func notDuration(text string) error {
	return fmt.Errorf("%.40q is not a length of time such as 30s, 10m, 1h30m or 2 days", text)
}
