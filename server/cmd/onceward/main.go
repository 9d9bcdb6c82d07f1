// Command onceward runs and operates the Onceward idempotency service.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/onceward/onceward/server/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := cli.Root(newServe(), newBackup(), newRestore()).ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "onceward:", err)
		os.Exit(cli.ExitCode(err))
	}
}
