package policy

import (
	"slices"
	"strconv"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// releaseRanges validates a lower-case releaseOn list, and returns it sorted and merged.
func releaseRanges(statuses []string) ([]*pb.StatusRange, error) {
	if slices.Contains(statuses, "none") {
		if len(statuses) > 1 {
			return nil, invalid("releaseOn", `"none" cannot be combined with statuses`)
		}
		return nil, nil
	}
	var ranges []*pb.StatusRange
	for _, text := range statuses {
		code, _ := strconv.ParseInt(text, 10, 32)
		switch {
		case text == "4xx":
			// 499 is a cancelled request, which may have done its work.
			ranges = append(ranges, &pb.StatusRange{First: 400, Last: 498})
		case text == "5xx":
			ranges = append(ranges, &pb.StatusRange{First: 500, Last: 599})
		case len(text) == 3 && code >= 400 && code <= 599:
			ranges = append(ranges, &pb.StatusRange{First: int32(code), Last: int32(code)})
		default:
			return nil, invalid("releaseOn", "%.40q is not 4xx, 5xx, a status from 400 to 599, or none", text)
		}
	}
	slices.SortFunc(ranges, func(a, b *pb.StatusRange) int { return int(a.First - b.First) })
	var merged []*pb.StatusRange
	for _, next := range ranges {
		if n := len(merged); n > 0 && next.First <= merged[n-1].Last+1 {
			merged[n-1].Last = max(merged[n-1].Last, next.Last)
		} else {
			merged = append(merged, next)
		}
	}
	return merged, nil
}
