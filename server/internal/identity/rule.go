package identity

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor/refusal"
)

// ErrAbsent means that the policy's key is optional and the request has no identifier at all.
var ErrAbsent = errors.New("the request has no identifier")

// These bytes are hashed.
const (
	sourceHeader   = 'H'
	sourcePayload  = 'P'
	sourceFields   = 'F'
	scopeAPI       = 'A'
	scopeOperation = 'O'
	markPartition  = 'T'
)

// Rule is how one policy identifies requests. It is immutable.
type Rule struct {
	source, scope   byte
	header          string
	fields, ignored fieldList
	// partition is sorted, and in lower case.
	partition []string
	optional  bool
	needUUID  bool
	// keyAlone says that duplicates need not be the same request.
	keyAlone bool
	read     HeaderSet
}

// NewRule compiles a policy whose defaults are filled in.
func NewRule(p *pb.Policy) (_ *Rule, err error) {
	rule := &Rule{
		scope: scopeAPI, optional: p.GetKeyOptional(), needUUID: p.GetKeyFormat() == pb.KeyFormat_KEY_FORMAT_UUID,
		keyAlone: p.GetCompare() == pb.Compare_COMPARE_KEY,
	}
	if p.GetScope() == pb.Scope_SCOPE_OPERATION {
		rule.scope = scopeOperation
	}
	for _, name := range p.GetPartitionHeaders() {
		rule.partition = append(rule.partition, strings.ToLower(name))
	}
	slices.Sort(rule.partition)
	rule.partition = slices.Compact(rule.partition)
	if rule.ignored, err = newFieldList(p.GetIgnoreFields()); err != nil {
		return nil, err
	}
	switch p.GetIdentifierSource() {
	case pb.IdentifierSource_IDENTIFIER_SOURCE_REQUEST_HEADER:
		if rule.source, rule.header = sourceHeader, p.GetHeaderName(); rule.header == "" {
			return nil, errors.New("the policy names no header")
		}
	case pb.IdentifierSource_IDENTIFIER_SOURCE_FULL_PAYLOAD:
		rule.source = sourcePayload
	case pb.IdentifierSource_IDENTIFIER_SOURCE_PAYLOAD_FIELDS:
		rule.source = sourceFields
		if rule.fields, err = newFieldList(p.GetIdentifierFields()); err != nil {
			return nil, err
		}
		if len(rule.fields.paths) == 0 {
			return nil, errors.New("the policy names no identifier field")
		}
	default:
		return nil, fmt.Errorf("the identifier source %v is unknown", p.GetIdentifierSource())
	}
	rule.read = newHeaderSet(rule)
	return rule, nil
}

func (r *Rule) sourceOf(req *Request) byte {
	if req.Key != "" {
		return sourceHeader
	}
	return r.source
}

// Identify returns the identity of a request. Its error is ErrAbsent or a *refusal.Error.
func (r *Rule) Identify(api, client string, req *Request) (Digest, error) {
	if len(req.Body) > req.limit() {
		return Digest{}, req.pastLimit(ErrTooLarge)
	}
	preimage, noPartition := r.appendPartition(append(make([]byte, 0, preimageSize), domainIdentityV1), req)
	source := r.sourceOf(req)
	preimage = appendFrame(appendFrame(append(preimage, source, r.scope), api), client)
	if r.scope == scopeOperation {
		path, _, _ := strings.Cut(req.Path, "?")
		preimage = appendOperation(preimage, req.Method, path)
	}
	switch source {
	case sourceHeader:
		key, err := r.readKey(req)
		if err != nil {
			return Digest{}, err
		}
		preimage = appendFrame(preimage, key)
	case sourcePayload:
		payload, err := req.readPayload(&r.ignored)
		if err != nil {
			return Digest{}, r.unreadable(req, "body", err)
		}
		if payload.kind != readAsJSON {
			preimage = append(preimage, payload.kind)
		}
		preimage = append(preimage, payload.sum[:]...)
	default:
		found, err := r.readFields(req)
		if err != nil {
			return Digest{}, err
		}
		for i, path := range r.fields.paths {
			preimage = append(appendFrame(preimage, path.hashed), found[i].sum[:]...)
		}
	}
	// This comes last because a request with no identifier needs no partition.
	if noPartition != nil {
		return Digest{}, noPartition
	}
	return digestOf(preimage), nil
}

func (r *Rule) readKey(req *Request) (key string, err error) {
	field, kind := r.header, "header"
	if req.Key != "" {
		field, kind = "key", "check's"
		key, err = parseGivenKey(req.Key)
	} else {
		value, sent := req.lookupHeader(r.header)
		if !sent {
			return "", r.absent(r.header, "the header "+r.header+" is absent")
		}
		key, err = parseKey(value)
	}
	if err == nil && r.needUUID && !isUUID(key) {
		err = errNotUUID
	}
	if err != nil {
		return "", unresolved(field, fmt.Sprintf("the %s %s %v", kind, field, err))
	}
	return key, nil
}

// unreadable translates a failure to read the body.
func (r *Rule) unreadable(req *Request, field string, err error) error {
	if errors.Is(err, errNoBody) {
		return r.absent(field, err.Error())
	}
	if refused := req.pastLimit(err); refused != nil {
		return refused
	}
	return unresolved(field, err.Error())
}

func (r *Rule) absent(field, cause string) error {
	if r.optional {
		return ErrAbsent
	}
	return unresolved(field, cause)
}

func unresolved(field, cause string) error {
	refused := refusal.New(refusal.KeyUnresolved, cause)
	refused.Field = field
	return refused
}
