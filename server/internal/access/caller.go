package access

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// Caller is someone who has been let in.
type Caller struct {
	// Name is what the audit log shows.
	Name  string
	admin bool
	apis  map[string]bool
}

var anonymous = &Caller{Name: "anonymous", admin: true}

// Bearer authenticates the values of an Authorization header.
func (t Tokens) Bearer(authorization []string) (*Caller, error) {
	if len(t) == 0 {
		return anonymous, nil
	}
	if len(authorization) != 1 {
		return nil, status.Error(codes.Unauthenticated, "send one header Authorization: Bearer TOKEN")
	}
	scheme, presented, _ := strings.Cut(strings.TrimSpace(authorization[0]), " ")
	if caller := t.find(strings.TrimSpace(presented)); caller != nil && strings.EqualFold(scheme, "Bearer") {
		return caller, nil
	}
	return nil, status.Error(codes.Unauthenticated, "the bearer token is not valid")
}

// Authenticate names the caller of a gRPC or transcoded call. With no token file, whoever
// reached the listener is an admin: it is on loopback, or has verified their certificate.
func (t Tokens) Authenticate(ctx context.Context) (*Caller, error) {
	if len(t) > 0 {
		return t.Bearer(metadata.ValueFromIncomingContext(ctx, "authorization"))
	}
	if from, ok := peer.FromContext(ctx); ok {
		if secured, ok := from.AuthInfo.(credentials.TLSInfo); ok && len(secured.State.VerifiedChains) > 0 {
			return &Caller{Name: secured.State.VerifiedChains[0][0].Subject.String(), admin: true}, nil
		}
	}
	return anonymous, nil
}

// MayAdminister refuses all but admins.
func (c *Caller) MayAdminister() error {
	if !c.admin {
		return status.Error(codes.PermissionDenied, "this call needs the role admin")
	}
	return nil
}

// MayCheck refuses a checker whose token does not name the API.
func (c *Caller) MayCheck(api string) error {
	if !c.admin && !c.apis[api] {
		return status.Error(codes.PermissionDenied, "this token does not name the API")
	}
	return nil
}

type callerKey struct{}

// WithCaller records who opened a stream.
func WithCaller(ctx context.Context, caller *Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns who opened the stream, or someone who may do nothing.
func CallerOf(ctx context.Context) *Caller {
	if caller, ok := ctx.Value(callerKey{}).(*Caller); ok {
		return caller
	}
	return &Caller{}
}
