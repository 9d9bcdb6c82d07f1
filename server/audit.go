package server

import (
	"path"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

var readingActions = []string{"Get", "List", "Count", "Explain"}

func actionOf(fullMethod string) string { return path.Base(fullMethod) }

// audit logs who changed what. It names resources, never their contents.
func (s *Server) audit(who, fullMethod string, in, out proto.Message, err error) {
	action := actionOf(fullMethod)
	for _, reading := range readingActions {
		if strings.HasPrefix(action, reading) {
			return
		}
	}
	// A write that the store did not answer may have landed.
	unanswered := refusal.ReasonOf(err) == refusal.CheckFailed
	if err != nil && !unanswered {
		return
	}
	line := s.log.With("who", who, "action", action)
	if unanswered {
		line = line.With("outcome", "unknown")
	}
	switch in := in.(type) {
	case *pb.ApplyRequest:
		if in.GetValidateOnly() {
			return
		}
		if !unanswered {
			s.auditApply(who, out.(*pb.ApplyResponse))
			return
		}
	case *pb.ResolveRecordRequest:
		line = line.With("ran", !in.GetDidNotRun(), "status", in.GetResponse().GetStatus())
	case interface{ GetTarget() string }:
		line = line.With("target", in.GetTarget())
	}
	if resource := resourceOf(in); resource != "" {
		line = line.With("resource", resource)
	}
	line.Info("audit")
}

// resourceOf reads the request, since a write that the store did not answer has no response.
func resourceOf(in proto.Message) string {
	switch in := in.(type) {
	case *pb.CreatePolicyRequest:
		return "policies/" + in.GetPolicyId()
	case *pb.CreateApiRequest:
		return "apis/" + in.GetApiId()
	case *pb.CreateApiGroupRequest:
		return "apiGroups/" + in.GetApiGroupId()
	case *pb.UpdatePolicyRequest:
		return in.GetPolicy().GetName()
	case *pb.UpdateApiRequest:
		return in.GetApi().GetName()
	case *pb.UpdateApiGroupRequest:
		return in.GetApiGroup().GetName()
	case interface{ GetName() string }:
		return in.GetName()
	}
	return ""
}

func (s *Server) auditApply(who string, applied *pb.ApplyResponse) {
	for _, change := range applied.GetChanges() {
		s.log.Info("audit", "who", who, "action", "Apply", "resource", change.GetName(), "created", change.GetCreated())
	}
}
