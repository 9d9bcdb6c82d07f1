package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/cli"
	"github.com/onceward/onceward/server/internal/telemetry"
)

type serveOptions struct {
	cfg          server.Config
	logLevel     string
	logFormat    string
	drainTimeout time.Duration
}

func newServe() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service",
		Example: "  onceward serve --policies policies.yaml\n" +
			"  onceward serve --etcd-endpoints etcd-0:2379,etcd-1:2379,etcd-2:2379",
	}
	flags, cfg := cmd.Flags(), &o.cfg
	flags.SortFlags = false
	flags.StringVar(&cfg.GRPCAddr, "grpc-addr", "127.0.0.1:7400", "`address` for gRPC")
	flags.StringVar(&cfg.HTTPAddr, "http-addr", "127.0.0.1:7401", "`address` for REST, the console, health and metrics")
	flags.StringVar(&cfg.PoliciesFile, "policies", "", "create or update what this `file` declares")
	flags.StringVar(&cfg.ProxyFile, "proxy", "", "run the reverse proxy that this `file` describes")
	store := addStoreFlags(flags, cfg)
	flags.BoolVar(&cfg.Etcd.Compact, "etcd-compact", false, "compact the whole cluster's history; for a cluster that only Onceward uses")
	sizeFlag(flags, &cfg.QuotaBytes, "quota", 0, "the store's size limit (default 2 GiB embedded, 64 GiB on PostgreSQL, or the etcd cluster's own)")
	flags.StringVar(&cfg.TokensFile, "tokens", "", "`file` of bearer tokens and their roles")
	flags.StringVar(&cfg.TLS.CertFile, "tls-cert", "", "PEM `file` of the listeners' certificate")
	flags.StringVar(&cfg.TLS.KeyFile, "tls-key", "", "PEM `file` of that certificate's key")
	flags.StringVar(&cfg.TLS.CAFile, "tls-client-ca", "", "demand client certificates from the authorities in this PEM `file`")
	flags.StringVar(&cfg.EncryptionKeysFile, "encryption-keys", "", "encrypt stored responses with the first key in this `file`")
	sizeFlag(flags, &cfg.MaxBodyBytes, "max-body", server.DefaultMaxBodyBytes, "largest request body, decoded")
	sizeFlag(flags, &cfg.MaxResponseBytes, "max-response", server.DefaultMaxResponseBytes, "largest stored response, up to 1MiB")
	flags.IntVar(&cfg.MaxInFlight, "max-in-flight", server.DefaultMaxInFlight, "checks answered at once; more are refused")
	sizeFlag(flags, &cfg.MaxInFlightBytes, "max-in-flight-bytes", server.DefaultMaxInFlightBytes, "bytes of calls and answers held at once; more are refused")
	flags.DurationVar(&cfg.ShutdownDelay, "shutdown-delay", 0, "how long to keep serving after SIGTERM, while not ready")
	flags.DurationVar(&o.drainTimeout, "drain-timeout", 25*time.Second, "how long calls in flight get after that")
	flags.StringVar(&o.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&o.logFormat, "log-format", "json", "json or text")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// An unset shell variable must not switch a protection off.
		for _, name := range []string{"tokens", "tls-cert", "tls-key", "tls-client-ca", "encryption-keys", "policies", "proxy"} {
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
				return cli.Invalid(fmt.Errorf("--%s is empty; name a file, or leave the flag out", name))
			}
		}
		if err := store.finish(); err != nil {
			return err
		}
		return o.serve(cmd.Context())
	}
	return cmd
}

func (o *serveOptions) logger() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(o.logLevel)) != nil {
		return nil, fmt.Errorf("--log-level is %q; use debug, info, warn or error", o.logLevel)
	}
	switch options := (&slog.HandlerOptions{Level: level}); strings.ToLower(o.logFormat) {
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	default:
		return nil, fmt.Errorf("--log-format is %q; use json or text", o.logFormat)
	}
}

func (o *serveOptions) serve(ctx context.Context) error {
	log, err := o.logger()
	if err != nil {
		return cli.Invalid(err)
	}
	o.cfg.Logger = log
	// Before the start, or an early SIGHUP would end the process.
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	traces := telemetry.TracesFromEnvironment(ctx, log)
	if traces != nil {
		o.cfg.Traces = traces
	}
	if o.cfg.DataDir != "" {
		// The log then shows which folder a relative name came to.
		if o.cfg.DataDir, err = filepath.Abs(o.cfg.DataDir); err != nil {
			return err
		}
	}
	running, err := server.Start(ctx, o.cfg)
	if err != nil {
		return err
	}
	state := "ready"
	if !running.Ready() {
		state = "listening"
	}
	log.Info(state, "grpc", running.GRPCAddr(), "http", running.HTTPAddr(), "proxy", running.ProxyAddr(), "dataDir", o.cfg.DataDir)

	err = reloadUntilStopped(ctx, running, reloads)
	log.Info("draining")
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.cfg.ShutdownDelay+o.drainTimeout)
	defer cancel()
	err = errors.Join(err, running.Shutdown(draining))
	if traces != nil {
		if err := traces.Shutdown(draining); err != nil {
			log.Warn("the last traces were not sent", "error", err)
		}
	}
	log.Info("stopped")
	return err
}

func reloadUntilStopped(ctx context.Context, running *server.Server, reloads <-chan os.Signal) error {
	for {
		select {
		case <-reloads:
			_ = running.Reload(ctx) // it logs and counts a failure
		case <-ctx.Done():
			return nil
		case err := <-running.Failed():
			return err
		}
	}
}
