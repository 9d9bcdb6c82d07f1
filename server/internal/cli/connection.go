package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

const (
	// The token has no flag of its own, which would show in process lists and shell history.
	tokenVariable = "ONCEWARD_BEARER_TOKEN"

	completionTimeout = 2 * time.Second
)

// connection is how to reach the server.
type connection struct {
	flags                     *pflag.FlagSet
	server, tokenFile         string
	caFile, certFile, keyFile string
	tls, plaintext            bool
	timeout                   time.Duration
}

func (c *connection) register(cmd *cobra.Command) {
	flags := pflag.NewFlagSet("connection", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&c.server, "server", "127.0.0.1:7400", "the server's gRPC address, as `HOST:PORT`")
	flags.StringVar(&c.tokenFile, "bearer-token-file", "", "read an admin's token from this `FILE` (default $"+tokenVariable+")")
	flags.StringVar(&c.caFile, "server-ca", "", "use TLS, and trust the authorities in this PEM `FILE`")
	flags.StringVar(&c.certFile, "client-cert", "", "use TLS, and present the certificate in this PEM `FILE`")
	flags.StringVar(&c.keyFile, "client-key", "", "the PEM `FILE` with that certificate's key")
	flags.BoolVar(&c.tls, "server-tls", false, "use TLS even on loopback")
	flags.BoolVar(&c.plaintext, "server-plaintext", false, "use no TLS even beyond loopback")
	flags.DurationVar(&c.timeout, "call-timeout", 30*time.Second, "how long to wait for each answer")
	c.flags = flags
	cmd.Flags().AddFlagSet(flags)
}

func (c *connection) asksForTLS() bool {
	return c.tls || c.caFile != "" || c.certFile != "" || c.keyFile != ""
}

// secure says whether to use TLS. A token leaves this machine unencrypted only on request.
func (c *connection) secure() bool {
	host, _, _ := net.SplitHostPort(c.server)
	loopback := host == "" || strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
	return c.asksForTLS() || !loopback && !c.plaintext
}

func (c *connection) dial() (*grpc.ClientConn, error) {
	if err := FillFromEnvironment(c.flags); err != nil {
		return nil, err
	}
	if _, _, err := net.SplitHostPort(c.server); err != nil || strings.Contains(c.server, "/") {
		return nil, fmt.Errorf("--server %q is not of the form HOST:PORT, such as 127.0.0.1:7400", c.server)
	}
	if c.timeout <= 0 {
		return nil, errors.New("--call-timeout must be more than 0")
	}
	transport, err := c.transport()
	if err != nil {
		return nil, err
	}
	token, err := c.token()
	if err != nil {
		return nil, err
	}
	return grpc.NewClient("passthrough:///"+c.server,
		grpc.WithTransportCredentials(transport),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			ctx, cancel := context.WithTimeout(ctx, c.timeout)
			defer cancel()
			if token != "" {
				ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
			}
			return invoke(ctx, method, in, out, conn, opts...)
		}))
}

func (c *connection) token() (string, error) {
	token, source := os.Getenv(tokenVariable), "$"+tokenVariable
	if c.tokenFile != "" {
		text, err := os.ReadFile(c.tokenFile)
		if err != nil {
			return "", fmt.Errorf("--bearer-token-file: %w", err)
		}
		token, source = strings.TrimPrefix(string(text), "\ufeff"), c.tokenFile
	}
	token = strings.TrimSpace(token)
	if token == "" && c.tokenFile != "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one token and nothing else", source)
	}
	return token, nil
}

func (c *connection) transport() (credentials.TransportCredentials, error) {
	switch {
	case c.plaintext && c.asksForTLS():
		return nil, errors.New("--server-plaintext cannot be combined with TLS flags")
	case (c.certFile == "") != (c.keyFile == ""):
		return nil, errors.New("--client-cert and --client-key go together")
	case !c.secure():
		return insecure.NewCredentials(), nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.caFile != "" {
		pem, err := os.ReadFile(c.caFile)
		if err != nil {
			return nil, fmt.Errorf("--server-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--server-ca: %s holds no PEM certificate", c.caFile)
		}
	}
	if c.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
		if err != nil {
			return nil, fmt.Errorf("--client-cert: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return credentials.NewTLS(config), nil
}
