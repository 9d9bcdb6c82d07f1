// Package response decides what is kept of a backend's response, packs it for the store, and
// prepares it for a duplicate.
package response

import (
	"slices"
	"strings"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// neverStored are headers that belong to one caller, one connection or one moment.
var neverStored = map[string]bool{
	"set-cookie": true, "set-cookie2": true, "date": true, "content-length": true, "idempotent-replayed": true,
	"connection": true, "keep-alive": true, "proxy-authenticate": true, "proxy-authorization": true,
	"proxy-connection": true, "te": true, "trailer": true, "transfer-encoding": true, "upgrade": true,
	"traceparent": true, "tracestate": true, "traceresponse": true,
}

var requestIDSuffixes = []string{"request-id", "requestid", "correlation-id", "trace-id", "traceid"}

func storable(headers []*pb.Header) []*pb.Header {
	hopByHop := map[string]bool{}
	for name := range strings.SplitSeq(joined(headers, "Connection"), ",") {
		hopByHop[strings.ToLower(strings.TrimSpace(name))] = true
	}
	return slices.DeleteFunc(slices.Clone(headers), func(header *pb.Header) bool {
		name := strings.ToLower(strings.TrimSpace(header.GetName()))
		return neverStored[name] || hopByHop[name] ||
			slices.ContainsFunc(requestIDSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	})
}

func joined(headers []*pb.Header, name string) string {
	var values []string
	for _, header := range headers {
		if strings.EqualFold(header.GetName(), name) {
			values = append(values, header.GetValue())
		}
	}
	return strings.Join(values, ",")
}
