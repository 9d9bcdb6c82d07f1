// Package cli holds the commands that manage a running server over gRPC.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// Root returns the onceward command, with the given subcommands beside this package's own.
func Root(others ...*cobra.Command) *cobra.Command {
	for _, cmd := range others {
		cmd.Args = checkArguments
	}
	root := parent(&cobra.Command{
		Use: "onceward",
		Long: `Onceward stops a retried POST or PATCH from running twice.

Every flag of serve, and every connection flag, has a variable: --grpc-addr is
ONCEWARD_GRPC_ADDR. The flag wins.`,
		Example:       "  onceward serve --policies policies.yaml\n  onceward explain orders --client alice --key abc",
		SilenceErrors: true, SilenceUsage: true,
	}, append(others, policyCommand(), apiCommand(), groupCommand(), applyCommand(), validateCommand(),
		explainCommand(), recordsCommand(), healthCommand(), versionCommand())...)
	root.InitDefaultCompletionCmd()
	if shells, _, err := root.Find([]string{"completion"}); err == nil {
		parent(shells)
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return misuse(cmd, "%v", err) })
	return root
}

// call is one run of a command that talks to the server.
type call struct {
	printer
	ctx      context.Context
	cmd      *cobra.Command
	args     []string
	conn     *grpc.ClientConn
	policies pb.PolicyServiceClient
	records  pb.RecordServiceClient
}

// online completes cmd as a command that talks to the server. Its arguments are the upper-case
// words of its Use line, and each may have a source of completions.
func online(cmd *cobra.Command, run func(*call) error, completions ...completion) *cobra.Command {
	target := AddConnectionFlags(cmd)
	connected := func(cmd *cobra.Command, args []string, out printer, run func(*call) error) error {
		return target.use(func(conn *grpc.ClientConn) error {
			return run(&call{
				printer: out, ctx: cmd.Context(), cmd: cmd, args: args, conn: conn,
				policies: pb.NewPolicyServiceClient(conn), records: pb.NewRecordServiceClient(conn),
			})
		})
	}
	complete := func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) < len(completions) {
			ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
			defer cancel()
			// With no server to ask there is nothing to offer.
			_ = connected(cmd, args, printer{}, func(c *call) (err error) {
				c.ctx = ctx
				names, err = completions[len(args)](c)
				return err
			})
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = complete
	}
	return offline(cmd, func(cmd *cobra.Command, args []string, out printer) error {
		return connected(cmd, args, out, run)
	})
}

// completion lists the values that an argument may take.
type completion func(*call) ([]string, error)

// offline completes cmd as a command that prints a result.
func offline(cmd *cobra.Command, run func(*cobra.Command, []string, printer) error) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print JSON, for scripts")
	cmd.Flags().SortFlags = false
	cmd.Args = checkArguments
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return run(cmd, args, printer{out: cmd.OutOrStdout(), notes: cmd.ErrOrStderr(), json: *asJSON})
	}
	return cmd
}

// checkArguments holds a command to its Use line, where [WORD] is optional.
func checkArguments(cmd *cobra.Command, args []string) error {
	words := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) > len(words):
		return misuse(cmd, "unexpected argument %q", args[len(words)])
	case len(args) < len(words) && !strings.HasPrefix(words[len(args)], "["):
		return misuse(cmd, "%s is missing", words[len(args)])
	}
	return nil
}

// parent groups subcommands. Left to itself, cobra answers a mistyped one with help and success.
func parent(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.SuggestionsMinimumDistance = 2
	cmd.Args = cobra.ArbitraryArgs
	// The flags that follow a mistyped command must not hide the typo.
	cmd.DisableFlagParsing = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || args[0] == "-h" || args[0] == "--help" {
			return cmd.Help()
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return misuse(cmd, "unknown command %q; did you mean %s", args[0], strings.Join(near, " or "))
		}
		if strings.HasPrefix(args[0], "-") {
			return misuse(cmd, "give a command before %s", args[0])
		}
		return misuse(cmd, "unknown command %q", args[0])
	}
	return cmd
}

// offerChoices completes a flag's value.
func offerChoices(cmd *cobra.Command, flag string, choices []string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// readInput reads a file of at most limit bytes, or standard input for "-".
func readInput(cmd *cobra.Command, path string, limit int64) ([]byte, error) {
	input := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, Invalid(err)
		}
		defer file.Close()
		input = file
	}
	data, err := io.ReadAll(io.LimitReader(input, limit+1))
	switch {
	case err != nil:
		return nil, Invalid(err)
	case int64(len(data)) > limit:
		return nil, &failure{exitInvalid, fmt.Sprintf("%s is larger than %d MiB", path, limit>>20)}
	}
	return data, nil
}
