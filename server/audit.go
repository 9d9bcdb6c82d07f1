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

type named interface{ GetName() string }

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
	if resource, ok := in.(named); ok {
		line = line.With("resource", resource.GetName())
	} else if resource, ok := out.(named); ok {
		line = line.With("resource", resource.GetName())
	}
	line.Info("audit")
}

func (s *Server) auditApply(who string, applied *pb.ApplyResponse) {
	for _, change := range applied.GetChanges() {
		s.log.Info("audit", "who", who, "action", "Apply", "resource", change.GetName(), "created", change.GetCreated())
	}
}
