package cli

import (
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

// The server's own limit on a body is configurable. This one only stops a runaway input.
const maxBodyBytes = 1 << 30

// message is the headers and body of an HTTP request or response, given as flags.
type message struct {
	cmd            *cobra.Command
	headerLines    []string
	body, bodyFile string
}

func registerMessage(cmd *cobra.Command, of string) *message {
	m := &message{cmd: cmd}
	cmd.Flags().StringArrayVarP(&m.headerLines, "header", "H", nil, "a header of the "+of+", as `'Name: value'`; may be repeated")
	cmd.Flags().StringVar(&m.body, "body", "", "the `TEXT` of the "+of+"'s body")
	cmd.Flags().StringVar(&m.bodyFile, "body-file", "", "read the body from this `FILE`, or - for standard input")
	return m
}

func (m *message) given() bool { return len(m.headerLines) > 0 || m.body != "" || m.bodyFile != "" }

func (m *message) read() (headers []*pb.Header, body []byte, err error) {
	for _, text := range m.headerLines {
		name, value, found := strings.Cut(text, ":")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, nil, misuse(m.cmd, "--header %q is not of the form 'Name: value'", text)
		}
		headers = append(headers, &pb.Header{Name: name, Value: strings.TrimSpace(value)})
	}
	switch {
	case m.bodyFile == "":
		return headers, []byte(m.body), nil
	case m.body != "":
		return nil, nil, misuse(m.cmd, "give --body or --body-file, not both")
	}
	body, err = readInput(m.cmd, m.bodyFile, maxBodyBytes)
	return headers, body, err
}
