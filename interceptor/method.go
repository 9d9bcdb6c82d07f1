package interceptor

import (
	"slices"
	"strings"
	"sync"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// methodRule is what an RPC's descriptor says about guarding it.
type methodRule struct {
	exempt  bool           // never checked
	checked bool           // a native call is checked
	mark    *pb.Idempotent // nil if the method is not marked
	output  protoreflect.FullName
}

var methodRules sync.Map // full method name to *methodRule

func ruleFor(fullMethod string) *methodRule {
	rule, ok := methodRules.Load(fullMethod)
	if !ok {
		rule, _ = methodRules.LoadOrStore(fullMethod, readRule(fullMethod))
	}
	return rule.(*methodRule)
}

func readRule(fullMethod string) *methodRule {
	name := strings.ReplaceAll(strings.TrimPrefix(fullMethod, "/"), "/", ".")
	if strings.HasPrefix(name, "grpc.health.") || strings.HasPrefix(name, "grpc.reflection.") {
		return &methodRule{exempt: true}
	}
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	method, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		return &methodRule{checked: true}
	}
	options, _ := method.Options().(*descriptorpb.MethodOptions)
	mark, _ := proto.GetExtension(options, pb.E_Idempotent).(*pb.Idempotent)
	binding, _ := proto.GetExtension(options, annotations.E_Http).(*annotations.HttpRule)

	rule := &methodRule{mark: mark, exempt: mark.GetDisabled(), output: method.Output().FullName()}
	switch {
	case mark != nil:
		rule.checked = !rule.exempt
	case binding.GetPattern() != nil:
		rule.checked = bindsCheckedMethod(binding)
	default:
		rule.checked = options.GetIdempotencyLevel() == descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN
	}
	return rule
}

// bindsCheckedMethod counts additional bindings too: a native call may be the retry of any.
func bindsCheckedMethod(binding *annotations.HttpRule) bool {
	custom := binding.GetCustom().GetKind()
	return binding.GetPost() != "" || binding.GetPatch() != "" || custom == "*" || isCheckedMethod(custom) ||
		slices.ContainsFunc(binding.GetAdditionalBindings(), bindsCheckedMethod)
}
