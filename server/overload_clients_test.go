package server_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/servertest"
)

const loadPolicies = `
policies:
  header:  {displayName: Header}
  payload: {displayName: Payload, identifierSource: full-payload}
  replay:  {displayName: Replay, mode: replay, headerName: X-Idempotency-Key, hold: 10m}
  brief:   {displayName: Brief, mode: replay, headerName: X-Idempotency-Key, hold: 5s}
  patient: {displayName: Patient, mode: replay, headerName: X-Idempotency-Key, hold: 10m, wait: 60s}
apis:
  header:  {policy: header}
  payload: {policy: payload}
  replay:  {policy: replay}
  brief:   {policy: brief}
  patient: {policy: patient}
  capped:  {policy: header, maxRecords: 20}
`

func startForLoad(t testing.TB, cfg server.Config) *server.Server {
	t.Helper()
	cfg.Policies = []byte(loadPolicies)
	return servertest.StartConfig(t, cfg)
}

// freshCheck has a key of its own.
func freshCheck(api, body string) *pb.CheckAndClaimRequest {
	return &pb.CheckAndClaimRequest{
		Api: "apis/" + api, Client: "alice", Method: "POST", Path: "/orders",
		Headers: map[string]string{"X-Idempotency-Key": rand.Text()}, Content: &pb.CheckAndClaimRequest_Body{Body: body},
	}
}

func completionOf(api string, claim *pb.CheckAndClaimResponse, body []byte) *pb.CompleteRequest {
	return &pb.CompleteRequest{
		Api: "apis/" + api, ClaimToken: claim.GetClaimToken(),
		Response: &pb.Response{Status: 201, Content: &pb.Response_BodyBytes{BodyBytes: body}},
	}
}

func mustProceed(t testing.TB, client pb.CheckServiceClient, in *pb.CheckAndClaimRequest) *pb.CheckAndClaimResponse {
	t.Helper()
	out, err := client.CheckAndClaim(t.Context(), in)
	if out.GetDecision() != pb.Decision_DECISION_PROCEED {
		t.Fatalf("got %v and %v, want to proceed", out.GetDecision(), err)
	}
	return out
}

func mustRefuse(t testing.TB, err error, want refusal.Reason) {
	t.Helper()
	refused := refusal.From(err)
	if refused == nil || refused.Reason != want || refused.RetryAfter != refusal.New(want, "").RetryAfter {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// listenerUnderLoad is the gRPC or the REST listener.
type listenerUnderLoad struct {
	pb.CheckServiceClient
	address string
	// stall starts a call that declares more than it sends, and delivers its answer.
	stall func(method string, declared, sent int) <-chan error
}

func overBothListeners(t *testing.T, cfg server.Config, test func(*testing.T, listenerUnderLoad)) {
	t.Run("gRPC", func(t *testing.T) { test(t, grpcUnderLoad(t, startForLoad(t, cfg))) })
	t.Run("REST", func(t *testing.T) { test(t, restUnderLoad(t, startForLoad(t, cfg))) })
}

func grpcUnderLoad(t *testing.T, s *server.Server) listenerUnderLoad {
	transport := &http.Transport{Protocols: new(http.Protocols), MaxConnsPerHost: 4}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	stall := func(method string, declared, sent int) <-chan error {
		service := "CheckService"
		if method == "Pipeline" {
			service = "PipelineService"
		}
		start := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(declared)), make([]byte, sent)...)
		request := stalledPost(t, "http://"+s.GRPCAddr()+"/idempotency.v1."+service+"/"+method, start)
		request.Header.Set("Content-Type", "application/grpc")
		return answerTo(transport, request, func(answer *http.Response) error {
			encoded, _ := base64.RawStdEncoding.DecodeString(answer.Header.Get("Grpc-Status-Details-Bin"))
			var failure spb.Status
			if err := proto.Unmarshal(encoded, &failure); err != nil {
				return err
			}
			return status.ErrorProto(&failure)
		})
	}
	return listenerUnderLoad{pb.NewCheckServiceClient(servertest.Dial(t, s)), s.GRPCAddr(), stall}
}

func restUnderLoad(t *testing.T, s *server.Server) listenerUnderLoad {
	client := checksOverREST{"http://" + s.HTTPAddr() + "/v1/", &http.Transport{ExpectContinueTimeout: time.Minute}}
	t.Cleanup(client.transport.CloseIdleConnections)
	stall := func(method string, declared, sent int) <-chan error {
		request := stalledPost(t, client.url("apis/header", method), make([]byte, sent))
		request.ContentLength = int64(declared)
		return answerTo(client.transport, request, func(answer *http.Response) error { return decodeRESTAnswer(answer, nil) })
	}
	return listenerUnderLoad{pb.NewCheckServiceClient(client), s.HTTPAddr(), stall}
}

// stalledPost sends start, and then nothing until the test ends.
func stalledPost(t *testing.T, url string, start []byte) *http.Request {
	rest, never := io.Pipe()
	context.AfterFunc(t.Context(), func() { _ = never.CloseWithError(context.Canceled) })
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), rest), rest})
	return request
}

func answerTo(transport *http.Transport, request *http.Request, decode func(*http.Response) error) <-chan error {
	answered := make(chan error, 1)
	go func() {
		answer, err := transport.RoundTrip(request)
		if err == nil {
			defer answer.Body.Close()
			err = decode(answer)
		}
		answered <- err
	}()
	return answered
}

// checksOverREST carries CheckService's calls as JSON.
type checksOverREST struct {
	base      string
	transport *http.Transport
}

func (c checksOverREST) url(api, method string) string {
	return c.base + api + ":" + strings.ToLower(method[:1]) + method[1:]
}

func (c checksOverREST) Invoke(ctx context.Context, method string, in, out any, _ ...grpc.CallOption) error {
	text, err := protojson.Marshal(in.(proto.Message))
	if err != nil {
		return err
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, c.url(in.(interface{ GetApi() string }).GetApi(), path.Base(method)), bytes.NewReader(text))
	// As curl does for a large body. A refusal would otherwise race with the upload.
	request.Header.Set("Expect", "100-continue")
	return <-answerTo(c.transport, request, func(answer *http.Response) error { return decodeRESTAnswer(answer, out.(proto.Message)) })
}

func (checksOverREST) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}

// decodeRESTAnswer also holds a refusal's status line and Retry-After to its details.
func decodeRESTAnswer(answer *http.Response, out proto.Message) error {
	text, err := io.ReadAll(answer.Body)
	if err != nil {
		return err
	}
	if answer.StatusCode == http.StatusOK {
		return protojson.Unmarshal(text, out)
	}
	var failure spb.Status
	if err := protojson.Unmarshal(text, &failure); err != nil {
		return err
	}
	refused := refusal.From(status.ErrorProto(&failure))
	if refused == nil || refused.HTTPStatus != answer.StatusCode || (refused.RetryAfter > 0) != (answer.Header.Get("Retry-After") != "") {
		return fmt.Errorf("unexpected answer %s %v %s", answer.Status, answer.Header, text)
	}
	return refused
}
