package policy

import (
	"fmt"
	"strings"
	"time"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server/internal/yamlfile"
)

const (
	day       = 24 * time.Hour
	maxWindow = 366 * day
)

var unitLengths = map[pb.TimeUnit]time.Duration{
	pb.TimeUnit_TIME_UNIT_SECONDS: time.Second,
	pb.TimeUnit_TIME_UNIT_MINUTES: time.Minute,
	pb.TimeUnit_TIME_UNIT_HOURS:   time.Hour,
	pb.TimeUnit_TIME_UNIT_DAYS:    day,
}

// WindowDuration validates a window and returns its length.
func WindowDuration(w *pb.Window) (time.Duration, error) {
	unit, amount := unitLengths[w.GetUnit()], time.Duration(w.GetAmount())
	switch {
	case amount < 1:
		return 0, invalid("window.amount", "must be at least 1")
	case unit == 0:
		return 0, invalid("window.unit", "must be seconds, minutes, hours or days")
	case amount > maxWindow/unit:
		return 0, invalid("window.amount", "a window is at most 366 days")
	}
	return amount * unit, nil
}

// ParseWindow reads a window written as 10m or 2 days, and keeps its unit where it can.
func ParseWindow(text string) (*pb.Window, error) {
	total, finest, err := yamlfile.ParseDuration(text)
	if err != nil {
		return nil, err
	}
	if total < time.Second || total > maxWindow {
		return nil, fmt.Errorf("%.40q is not from 1 second to 366 days", text)
	}
	for unit := pb.TimeUnit_TIME_UNIT_DAYS; unit >= pb.TimeUnit_TIME_UNIT_SECONDS; unit-- {
		if length := unitLengths[unit]; length <= max(finest, time.Second) && total%length == 0 {
			return &pb.Window{Amount: int32(total / length), Unit: unit}, nil
		}
	}
	return nil, fmt.Errorf("%.40q is not a whole number of seconds", text)
}

// WindowText is the inverse of ParseWindow.
func WindowText(w *pb.Window) string {
	unit := EnumText(w.GetUnit())
	if w.GetAmount() == 1 {
		unit = strings.TrimSuffix(unit, "s")
	}
	return fmt.Sprintf("%d %s", w.GetAmount(), unit)
}
