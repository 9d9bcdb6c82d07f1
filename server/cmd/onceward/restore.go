package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/server"
)

func newRestore() *cobra.Command {
	var cfg server.Config
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into a new data folder or etcd prefix",
		Long: "Load a backup into a new data folder or etcd prefix.\n\n" +
			"Requests claimed after the backup was taken are forgotten, and a retry of one runs again.",
		Example: "  onceward restore onceward.backup --data-dir restored-data\n" +
			"  onceward restore onceward.backup --etcd-endpoints etcd-0:2379",
		Args: cobra.ExactArgs(1),
	}
	store := addStoreFlags(cmd.Flags(), &cfg)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := store.finish(); err != nil {
			return err
		}
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		restored, err := server.Restore(cmd.Context(), cfg, file)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Restored %s.\n", describe(restored))
		return nil
	}
	return cmd
}

func describe(held server.Contents) string {
	return fmt.Sprintf("%d live records, and %d policies, APIs and groups", held.Records, held.Resources)
}
