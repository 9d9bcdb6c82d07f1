package main

import (
	"context"
	"strings"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

type clientKey struct{}

// authenticate believes "Authorization: Bearer NAME". A real service verifies the token and
// keeps its subject, which stays the same when the token is refreshed.
var authenticate = auth.UnaryServerInterceptor(func(ctx context.Context) (context.Context, error) {
	name, err := auth.AuthFromMD(ctx, "bearer")
	if name = strings.TrimSpace(name); err != nil || name == "" {
		return nil, status.Error(codes.Unauthenticated, "send Authorization: Bearer NAME")
	}
	return context.WithValue(ctx, clientKey{}, name), nil
})

func clientOf(ctx context.Context) (string, error) {
	name, ok := ctx.Value(clientKey{}).(string)
	if !ok {
		return "", status.Error(codes.Unauthenticated, "the call is not authenticated")
	}
	return name, nil
}
