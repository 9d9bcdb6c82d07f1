package server_test

import (
	"crypto/tls"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/testkit"
	"github.com/onceward/onceward/server/servertest"
)

// admittedOver creates an API through each listener, and reports whether that worked. With no
// files it uses no TLS.
func admittedOver(t *testing.T, s *server.Server, files server.TLS, header authorization, id string) (overGRPC, overHTTP bool) {
	secured, err := files.ForClient()
	if err != nil {
		t.Fatal(err)
	}
	scheme, options := "http://", []grpc.DialOption{grpc.WithPerRPCCredentials(header)}
	if secured != nil {
		if own := secured.Certificates; len(own) > 0 {
			// Left to itself, Go withholds a certificate from an authority that the server did not ask for.
			secured.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own[0], nil }
		}
		scheme, options = "https://", append(options, grpc.WithTransportCredentials(credentials.NewTLS(secured)))
	}
	_, err = pb.NewPolicyServiceClient(servertest.Dial(t, s, options...)).CreateApi(t.Context(), &pb.CreateApiRequest{ApiId: "grpc-" + id, Api: &pb.Api{}})
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: secured}}
	code, _ := sendHTTP(t, client, "POST", scheme+s.HTTPAddr()+"/v1/apis?apiId=rest-"+id, "{}", "Authorization", string(header))
	return err == nil, code == http.StatusOK
}

func TestBothListenersHoldCallersToTheSameTLS(t *testing.T) {
	cert, key := testkit.SelfSigned(t, "onceward")
	opsCert, opsKey := testkit.SelfSigned(t, "ops")
	strangerCert, strangerKey := testkit.SelfSigned(t, "ops")
	var log testkit.Output
	mutual := server.TLS{CertFile: cert, KeyFile: key, CAFile: opsCert}
	plain := servertest.StartConfig(t, server.Config{TLS: server.TLS{CertFile: cert, KeyFile: key}})
	certified := servertest.StartConfig(t, server.Config{TLS: mutual, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	both := servertest.StartConfig(t, server.Config{TLS: mutual, TokensFile: withRoles(t).TokensFile})

	trusting, ops := server.TLS{CAFile: cert}, server.TLS{CAFile: cert, CertFile: opsCert, KeyFile: opsKey}
	for id, row := range map[string]struct {
		server *server.Server
		files  server.TLS
		header authorization
		want   bool
	}{
		"tls":                 {plain, trusting, "", true},
		"plaintext":           {plain, server.TLS{}, "", false},
		"certificate":         {certified, ops, "", true},
		"no-certificate":      {certified, trusting, "", false},
		"other-authority":     {certified, server.TLS{CAFile: cert, CertFile: strangerCert, KeyFile: strangerKey}, "", false},
		"both":                {both, ops, "Bearer " + adminToken, true},
		"certificate-alone":   {both, ops, "", false},
		"token-alone":         {both, trusting, "Bearer " + adminToken, false},
		"certified-non-admin": {both, ops, "Bearer " + ordersToken, false},
	} {
		if overGRPC, overHTTP := admittedOver(t, row.server, row.files, row.header, id); overGRPC != row.want || overHTTP != row.want {
			t.Errorf("%s: admitted over gRPC %v and over HTTP %v, want %v", id, overGRPC, overHTTP, row.want)
		}
	}
	if got := strings.Count(log.String(), `who="CN=ops" action=CreateApi`); got != 2 {
		t.Errorf("want the certificate's subject in two audit lines:\n%s", log.String())
	}
}

func TestBadTLSFilesEndStartUp(t *testing.T) {
	cert, key := testkit.SelfSigned(t, "onceward")
	_, otherKey := testkit.SelfSigned(t, "other")
	for want, files := range map[string]server.TLS{
		"both needed":               {CertFile: cert},
		"does not match":            {CertFile: cert, KeyFile: otherKey},
		"need a server certificate": {CAFile: cert},
		"holds no PEM certificate":  {CertFile: cert, KeyFile: key, CAFile: key},
		"absent.pem":                {CertFile: cert, KeyFile: key, CAFile: "absent.pem"},
	} {
		if _, err := server.Start(t.Context(), server.Config{DataDir: t.TempDir(), TLS: files}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
