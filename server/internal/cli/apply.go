package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server/internal/policy"
	"github.com/onceward/onceward/server/internal/yamlfile"
)

// policyFile is a file that passed every check that needs no server.
type policyFile struct {
	name     string
	data     []byte
	declared *pb.ApplyRequest
}

// registerFile lets cmd take a policy file as its argument or with -f, and returns its reader.
func registerFile(cmd *cobra.Command) func(args []string) (*policyFile, error) {
	paths := cmd.Flags().StringArrayP("file", "f", nil, "the policy `FILE`, or - for standard input")
	cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
	return func(args []string) (_ *policyFile, err error) {
		given := slices.Concat(*paths, args)
		if len(given) != 1 {
			return nil, misuse(cmd, "give one policy file")
		}
		f := &policyFile{name: given[0]}
		if f.data, err = readInput(cmd, f.name, yamlfile.MaxBytes); err != nil {
			return nil, err
		}
		if f.name == "-" {
			f.name = "stdin"
		}
		f.declared, err = policy.ParseFile(f.name, f.data)
		return f, asInvalid(err)
	}
}

// asInvalid gives a fault in a file its exit code.
func asInvalid(err error) error {
	if _, inFile := errors.AsType[*yamlfile.Error](err); inFile {
		return Invalid(err)
	}
	return err
}

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply [FILE]", Short: "Create or update what a policy file declares",
		Long:    "Create or update what a policy file declares. All of it is checked before any is written, and nothing is deleted.",
		Example: "  onceward apply -f policies.yaml --dry-run\n  onceward apply -f policies.yaml",
	}
	read := registerFile(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "show the difference, and write nothing")
	check := cmd.Flags().Bool("check", false, fmt.Sprintf("like --dry-run, but exit with %d if anything differs", exitDiffers))
	return online(cmd, func(c *call) error {
		f, err := read(c.args)
		if err != nil {
			return err
		}
		f.declared.ValidateOnly = *dryRun || *check
		applied, err := c.policies.Apply(c.ctx, f.declared)
		if err != nil {
			return asInvalid(policy.Locate(f.name, f.data, err))
		}
		if err := c.result(applied, changeRows(f.declared, applied.Changes)...); err != nil || !*check || len(applied.Changes) == 0 {
			return err
		}
		return &failure{exitDiffers, "the server differs from " + f.name}
	})
}

func changeRows(declared *pb.ApplyRequest, changes []*pb.ResourceChange) [][]string {
	var rows [][]string
	created := 0
	for _, change := range changes {
		if change.Created {
			created++
			rows = append(rows, line("+ %s", change.Name))
		} else {
			rows = append(rows, line("~ %s", change.Name))
		}
		for _, field := range change.Fields {
			text := field.After
			if !change.Created {
				text = cmp.Or(field.Before, "(unset)") + " -> " + cmp.Or(field.After, "(unset)")
			}
			rows = appendField(rows, "    "+field.Field, text)
		}
	}
	summary := "%d created, %d updated, %d unchanged."
	if declared.ValidateOnly {
		summary = "%d to create, %d to update, %d unchanged. Nothing was written."
	}
	total := len(declared.Policies) + len(declared.ApiGroups) + len(declared.Apis)
	return append(rows, line(summary, created, len(changes)-created, total-len(changes)))
}

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate [FILE]", Short: "Check a policy file, with no server",
		Long: `Check a policy file, with no server. Every policy and group that it links to must be declared in
it, unless --partial says that the server has the rest.`,
		Example: "  onceward validate policies.yaml",
	}
	read := registerFile(cmd)
	partial := cmd.Flags().Bool("partial", false, "allow links to policies and groups that the file does not declare")
	return offline(cmd, func(_ *cobra.Command, args []string, out printer) error {
		f, err := read(args)
		if err != nil {
			return err
		}
		if !*partial {
			if err := policy.CheckSelfContained(f.declared); err != nil {
				return &failure{exitInvalid, policy.Locate(f.name, f.data, err).Error() + " in this file; if the server has it, add --partial"}
			}
		}
		return out.result(f.declared, line("%s is valid. Policies: %d, groups: %d, APIs: %d.",
			f.name, len(f.declared.Policies), len(f.declared.ApiGroups), len(f.declared.Apis)))
	})
}
