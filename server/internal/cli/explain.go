package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server/internal/policy"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "explain API", Short: "Say what a request would get, and why",
		Long: `Say what a request would get, and why: the policy, the identifier and its record. Nothing is
claimed. In replay mode give the original's method, path and body too, or it counts as another request.`,
		Example: `  onceward explain orders --client alice --key abc
  onceward explain payments --client alice --key abc --path /charges --body '{"amount":5}'`,
	}
	request := &pb.CheckAndClaimRequest{}
	cmd.Flags().StringVar(&request.Client, "client", "", "the `NAME` of the client that sent the request (required)")
	key := cmd.Flags().String("key", "", "the idempotency `KEY`, sent in the header that the policy reads")
	cmd.Flags().StringVarP(&request.Method, "method", "X", "POST", "the request's `METHOD`")
	cmd.Flags().StringVar(&request.Path, "path", "/", "the request's `PATH`, with its query")
	content := registerMessage(cmd, "request")
	cmd.Flags().BoolVar(&request.ProtoJson, "proto-json", false, "the body is proto JSON, as the gRPC interceptor sends it")
	return online(cmd, func(c *call) error {
		if request.Client == "" {
			return misuse(cmd, "--client is required, because clients never share identities")
		}
		headers, body, err := content.read()
		if err != nil {
			return err
		}
		request.Api, request.Content = apis.name(c.args[0]), &pb.CheckAndClaimRequest_BodyBytes{BodyBytes: body}
		if *key != "" {
			name, err := keyHeader(c, request.Api)
			if err != nil {
				return err
			}
			headers = append(headers, &pb.Header{Name: name, Value: *key})
		}
		request.Headers = joinHeaders(headers)
		explained, err := c.records.Explain(c.ctx, request)
		if err != nil {
			return err
		}
		return c.result(explained, explanationRows(explained)...)
	}, apis.ids)
}

func keyHeader(c *call, api string) (string, error) {
	effective, err := c.policies.GetEffectivePolicy(c.ctx, &pb.GetEffectivePolicyRequest{Name: api})
	if err == nil && effective.HeaderName == "" {
		err = misuse(c.cmd, "%s reads its identifier from the body, so give --body and not --key", effective.Name)
	}
	return effective.GetHeaderName(), err
}

func joinHeaders(headers []*pb.Header) map[string]string {
	joined := map[string]string{}
	for _, header := range headers {
		name := strings.ToLower(header.Name)
		if earlier, repeated := joined[name]; repeated {
			joined[name] = earlier + ", " + header.Value
		} else {
			joined[name] = header.Value
		}
	}
	return joined
}

func explanationRows(e *pb.ExplainResponse) [][]string {
	rows := [][]string{{e.Summary}, {}}
	rows = appendField(rows, "decision", cmp.Or(policy.EnumText(e.Decision), "refuse"))
	rows = appendField(rows, "reason", e.Reason)
	if p := e.Policy; p != nil {
		rows = appendField(rows, "policy", fmt.Sprintf("%s, attached to %s", p.Name, e.PolicySource))
		rows = appendField(rows, "reads", identifierOf(p))
	}
	rows = appendField(rows, "identifier", e.Identifier)
	if e.Record != nil {
		rows = append(rows, recordRows(e.Record)...)
	}
	return rows
}
