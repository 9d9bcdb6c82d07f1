package main

import (
	"github.com/spf13/cobra"

	"github.com/onceward/onceward/server/internal/cli"
)

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "onceward",
		Short: "Stop a retried POST or PATCH from running twice",
		Long: "Onceward stops a retried POST or PATCH from running twice.\n\n" +
			"Every flag of serve, and every connection flag, has a variable: --grpc-addr is\nONCEWARD_GRPC_ADDR. The flag wins.",
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return cli.FillFromEnvironment(cmd.Flags()) },
	}
	root.AddCommand(newServe(), newRestore())
	root.AddCommand(cli.Commands()...)
	return root
}
