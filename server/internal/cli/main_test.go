package cli

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/testkit"
	"github.com/onceward/onceward/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// shell runs commands as a user does. With no server address it runs only offline commands.
type shell struct {
	t       *testing.T
	address string
	stdin   string
}

func startShop(t *testing.T) (shell, *server.Server) {
	s := servertest.Start(t, testkit.ShopPolicies)
	return shell{t: t, address: s.GRPCAddr()}, s
}

var (
	word   = regexp.MustCompile(`'[^']*'|\S+`)
	spaces = regexp.MustCompile(` +`)
)

func (sh shell) run(commandLine string) (stdout, stderr string, code int) {
	args := word.FindAllString(commandLine, -1)
	for i := range args {
		args[i] = strings.Trim(args[i], "'")
	}
	if sh.address != "" {
		args = append(args, "--server", sh.address)
	}
	return sh.execute(args)
}

func (sh shell) execute(args []string) (stdout, stderr string, code int) {
	var out, notes bytes.Buffer
	root := Root()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(sh.stdin))
	root.SetOut(&out)
	root.SetErr(&notes)
	err := root.ExecuteContext(sh.t.Context())
	if err != nil {
		notes.WriteString(err.Error())
	}
	return out.String(), notes.String(), ExitCode(err)
}

// want checks the exit code, and that the output holds each part, or lacks one that starts with "!".
func (sh shell) want(code int, commandLine string, parts ...string) (stdout string) {
	sh.t.Helper()
	stdout, stderr, got := sh.run(commandLine)
	output := spaces.ReplaceAllString(stdout+stderr, " ")
	if got != code {
		sh.t.Errorf("%s: exit %d, want %d:\n%s", commandLine, got, code, output)
	}
	for _, part := range parts {
		if text, absent := strings.CutPrefix(part, "!"); strings.Contains(output, text) == absent {
			sh.t.Errorf("%s: want %q:\n%s", commandLine, part, output)
		}
	}
	return stdout
}
