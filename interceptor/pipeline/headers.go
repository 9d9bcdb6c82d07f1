package pipeline

import (
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// errOtherHeaders comes with the headers to send instead, and says that nothing was claimed.
var errOtherHeaders = status.Error(codes.Aborted, "the policy now reads other headers")

// narrow returns the call without the headers that its policy does not read, once the replica has
// said which those are. Most of a check's fields are headers, and maps are slow to encode.
func (l *link) narrow(call *pb.PipelineCall) *pb.PipelineCall {
	in := call.GetCheckAndClaim()
	if in == nil {
		return call
	}
	l.mu.Lock()
	set := l.headerSets[in.Api]
	l.mu.Unlock()
	call.HeaderSet = set.GetId()
	// A few headers cost less to send than to sort out.
	if set == nil || len(in.Headers) <= 2*len(set.Names) {
		return call
	}
	read := map[string]string{}
	for name, value := range in.Headers {
		if slices.ContainsFunc(set.Names, func(wanted string) bool { return len(wanted) == len(name) && strings.EqualFold(wanted, name) }) {
			read[name] = value
		}
	}
	// The request is the caller's, and proto.Clone would copy its body.
	narrowed := &pb.CheckAndClaimRequest{
		Api: in.Api, Client: in.Client, Method: in.Method, Path: in.Path, Headers: read, Content: in.Content, AttemptId: in.AttemptId,
		ProtoJson: in.ProtoJson, Window: in.Window, Key: in.Key, CheckMethod: in.CheckMethod, Reference: in.Reference,
	}
	return &pb.PipelineCall{
		Id: call.Id, Traceparent: call.Traceparent, TimeoutMs: call.TimeoutMs, HeaderSet: call.HeaderSet,
		Request: &pb.PipelineCall_CheckAndClaim{CheckAndClaim: narrowed},
	}
}
