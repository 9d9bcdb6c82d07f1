package cli

import (
	"runtime/debug"

	"github.com/spf13/cobra"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

func healthCommand() *cobra.Command {
	return online(&cobra.Command{
		Use: "health", Short: "Say whether a server is ready for checks", Example: "  onceward health --server 127.0.0.1:7400",
	}, func(c *call) error {
		health, err := healthpb.NewHealthClient(c.conn).Check(c.ctx, &healthpb.HealthCheckRequest{})
		if err != nil {
			return err
		}
		if health.Status == healthpb.HealthCheckResponse_SERVING {
			return c.result(health, line("ready"))
		}
		if err := c.result(health, line("not ready")); err != nil {
			return err
		}
		return &failure{exitUnavailable, "the server is shutting down, or cannot reach its store"}
	})
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "version", Short: "Print this program's version", Example: "  onceward version --json", ValidArgsFunction: cobra.NoFileCompletions,
	}
	return offline(cmd, func(_ *cobra.Command, _ []string, out printer) error {
		build, ok := debug.ReadBuildInfo()
		if !ok {
			return &failure{exitOther, "this program was built with no version information"}
		}
		if out.json {
			return out.encode(map[string]string{"version": build.Main.Version, "goVersion": build.GoVersion})
		}
		return out.table([][]string{line("onceward %s (%s)", build.Main.Version, build.GoVersion)})
	})
}
