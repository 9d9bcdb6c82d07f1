package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// FillFromEnvironment gives each flag that was not set the value of its ONCEWARD_ variable.
func FillFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "ONCEWARD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := strings.TrimSpace(os.Getenv(variable)); value != "" && !flag.Changed && err == nil {
			if err = flags.Set(flag.Name, value); err != nil {
				err = Invalid(fmt.Errorf("%s: %w", variable, err))
			}
		}
	})
	return err
}
