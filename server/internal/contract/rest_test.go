package contract

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"testing"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/onceward/onceward/server"
)

// route spells out a REST binding, so that a change to one fails a test.
type route struct {
	verb string
	// field goes in the path, before suffix.
	field  protoreflect.Name
	suffix string
}

var routes = map[string]route{
	"CheckAndClaim": {"POST", "api", ":checkAndClaim"},
	"Complete":      {"POST", "api", ":complete"},
	"Release":       {"POST", "api", ":release"},
	"Renew":         {"POST", "api", ":renew"},
	"Explain":       {"POST", "api", ":explain"},
	"GetRecord":     {"GET", "name", ""},
	"ListRecords":   {"GET", "parent", "/records"},
	"ResolveRecord": {"POST", "name", ":resolve"},
	"EraseRecord":   {"POST", "name", ":erase"},
	"CountOutcomes": {"GET", "", "outcomes"},
}

// restConn lets the generated clients speak plain HTTP and JSON.
type restConn struct {
	grpc.ClientConnInterface
	client *http.Client
	base   string
	header http.Header
}

func dialREST(t *testing.T, replica *server.Server, header http.Header) restConn {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 200}}
	t.Cleanup(client.CloseIdleConnections)
	return restConn{client: client, base: "http://" + replica.HTTPAddr(), header: header}
}

// restError is a failure, with what only HTTP says of it.
type restError struct {
	carried    *status.Status
	httpStatus int
	retryAfter string
}

func (e *restError) Error() string              { return fmt.Sprintf("%d: %v", e.httpStatus, e.carried) }
func (e *restError) GRPCStatus() *status.Status { return e.carried }

func (c restConn) request(ctx context.Context, method string, in proto.Message) (*http.Request, error) {
	to, rest := routes[path.Base(method)], proto.Clone(in).ProtoReflect()
	target := c.base + "/v1/"
	if field := rest.Descriptor().Fields().ByName(to.field); field != nil {
		target += rest.Get(field).String()
		rest.Clear(field)
	}
	target += to.suffix
	if to.verb == http.MethodPost {
		body, err := protojson.Marshal(rest.Interface())
		if err != nil {
			return nil, err
		}
		return http.NewRequestWithContext(ctx, to.verb, target, bytes.NewReader(body))
	}
	query := url.Values{}
	for field, value := range rest.Range {
		if query.Set(field.JSONName(), value.String()); field.Enum() != nil {
			query.Set(field.JSONName(), string(field.Enum().Values().ByNumber(value.Enum()).Name()))
		}
	}
	return http.NewRequestWithContext(ctx, to.verb, target+"?"+query.Encode(), nil)
}

func (c restConn) Invoke(ctx context.Context, method string, in, out any, _ ...grpc.CallOption) error {
	request, err := c.request(ctx, method, in.(proto.Message))
	if err != nil {
		return err
	}
	request.Header = c.header.Clone()
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusOK {
		return protojson.Unmarshal(body, out.(proto.Message))
	}
	failure := &spb.Status{}
	if err := protojson.Unmarshal(body, failure); err != nil {
		return fmt.Errorf("%d %q: %w", response.StatusCode, body, err)
	}
	return &restError{status.FromProto(failure), response.StatusCode, response.Header.Get("Retry-After")}
}
