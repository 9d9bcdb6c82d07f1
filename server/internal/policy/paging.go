package policy

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
)

const (
	defaultPageSize = 50
	maxPageSize     = 1000
	// maxPageBytes keeps a page well inside the 4 MiB that a gRPC client accepts by default.
	maxPageBytes = 2 << 20
)

// PageSize applies the default and the cap to a list request's page size.
func PageSize(requested int32) (int, error) {
	if requested < 0 {
		return 0, invalid("pageSize", "cannot be negative")
	}
	return min(cmp.Or(int(requested), defaultPageSize), maxPageSize), nil
}

type pageRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

// list returns one page of the resources that carry every tag. A page token is the last name
// returned, so it survives any change and works on any replica.
func list[M any](ctx context.Context, c *Catalog, k kind, req pageRequest, tags []string, as func(*entry) *M) (page []*M, next string, err error) {
	size, err := PageSize(req.GetPageSize())
	if err != nil {
		return nil, "", err
	}
	after, err := base64.RawURLEncoding.DecodeString(req.GetPageToken())
	if err != nil || len(after) > 0 && kindOf(string(after)) != k {
		return nil, "", invalid("pageToken", "was not returned by this list")
	}
	err = c.view(ctx, func(s *state) error {
		ids := s.sortedIDs(k)
		start, found := slices.BinarySearch(ids, k.id(string(after)))
		if found {
			start++
		}
		last, bytes := "", 0
		for _, id := range ids[start:] {
			e := s.entries[k][id]
			if !e.hasTags(tags) {
				continue
			}
			if len(page) == size || bytes > maxPageBytes {
				next = base64.RawURLEncoding.EncodeToString([]byte(last))
				break
			}
			page, last, bytes = append(page, as(e)), e.name, bytes+e.size
		}
		return nil
	})
	return page, next, err
}

func (e *entry) hasTags(tags []string) bool {
	return !slices.ContainsFunc(tags, func(tag string) bool {
		return e.compiled == nil || !slices.Contains(e.compiled.Proto.Tags, tag)
	})
}
