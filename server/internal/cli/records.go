package cli

import (
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server/internal/policy"
)

func recordsCommand() *cobra.Command {
	get := online(&cobra.Command{
		Use: "get RECORD", Short: "Show a record", Example: "  onceward records get apis/payments/records/HASH",
	}, func(c *call) error {
		return c.record(c.records.GetRecord(c.ctx, &pb.GetRecordRequest{Name: c.args[0]}))
	})
	return parent(&cobra.Command{
		Use: "records", Aliases: []string{"record"}, Short: "Inspect and settle what the store remembers",
		Long: `Inspect and settle what the store remembers. "records list" and "explain" give a record's name.`,
	}, listRecordsCommand(), get, resolveCommand(), eraseCommand())
}

func listRecordsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list API", Aliases: []string{"ls"}, Short: "List an API's live records",
		Example: "  onceward records list payments --state outcome-unknown",
	}
	request := &pb.ListRecordsRequest{}
	enumSetting(&settings{cmd: cmd}, "state", &request.State, "keep only this `STATE`")
	limit := cmd.Flags().Uint("limit", 100, "stop after this `NUMBER` of records; 0 lists them all")
	cmd.Flags().StringVar(&request.PageToken, "page-token", "", "go on from the `TOKEN` at which an earlier list stopped")
	return online(cmd, func(c *call) error {
		request.Parent = apis.name(c.args[0])
		all, err := fetchRecords(c, request, *limit)
		if err != nil {
			return err
		}
		rows := [][]string{{"RECORD", "STATE", "STATUS", "CLAIMED", "OPERATION ID", "ETAG"}}
		for _, r := range all.Records {
			rows = append(rows, []string{r.Name, policy.EnumText(r.State), orDash(numberText(r.Status)), timeText(r.ClaimTime), r.OperationId, r.Etag})
		}
		if err = c.result(all, rows...); all.NextPageToken != "" {
			c.note("Stopped at --limit %d. Go on with --page-token %s", *limit, all.NextPageToken)
		}
		return err
	}, apis.ids)
}

// fetchRecords reads past short and empty pages, which the server may return before the end.
func fetchRecords(c *call, request *pb.ListRecordsRequest, limit uint) (*pb.ListRecordsResponse, error) {
	all := &pb.ListRecordsResponse{}
	for {
		request.PageSize = largestPage
		if limit > 0 {
			request.PageSize = int32(min(largestPage, limit-uint(len(all.Records))))
		}
		page, err := c.records.ListRecords(c.ctx, request)
		if err != nil {
			return nil, err
		}
		all.Records = append(all.Records, page.Records...)
		all.NextPageToken, request.PageToken = page.NextPageToken, page.NextPageToken
		if page.NextPageToken == "" || limit > 0 && uint(len(all.Records)) >= limit {
			return all, nil
		}
	}
}

func resolveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "resolve RECORD", Short: "Settle a record whose outcome is unknown",
		Long: `Settle a record whose outcome is unknown. First find out whether the work happened, by its
operation id. If it did, give the response that retries should get. If not, free the identifier.`,
		Example: `  onceward records resolve apis/payments/records/HASH --etag 42 --did-not-run
  onceward records resolve apis/payments/records/HASH --etag 42 --status 201 \
      -H 'Content-Type: application/json' --body '{"id":"ch_1"}'`,
	}
	etag := cmd.Flags().String("etag", "", "the `ETAG` of the record as you saw it (required)")
	didNotRun := cmd.Flags().Bool("did-not-run", false, "it did not run: free the identifier, so that a retry runs")
	status := cmd.Flags().Int32("status", 0, "it ran, and its response has this HTTP `STATUS`")
	content := registerMessage(cmd, "response")
	return online(cmd, func(c *call) error {
		request := &pb.ResolveRecordRequest{Name: c.args[0], Etag: *etag, Outcome: &pb.ResolveRecordRequest_DidNotRun{DidNotRun: true}}
		switch ran := *status != 0; {
		case *etag == "":
			return misuse(cmd, `--etag is required, so that a record that changed since you looked is left alone; "records get" shows it`)
		case ran == *didNotRun, !ran && content.given():
			return misuse(cmd, "give either --did-not-run, or --status with the response")
		case ran:
			response, err := responseOf(*status, content)
			if err != nil {
				return err
			}
			request.Outcome = &pb.ResolveRecordRequest_Response{Response: response}
		}
		return c.record(c.records.ResolveRecord(c.ctx, request))
	})
}

func responseOf(status int32, content *message) (*pb.Response, error) {
	headers, body, err := content.read()
	response := &pb.Response{Status: status, Headers: headers, Content: &pb.Response_BodyBytes{BodyBytes: body}}
	if utf8.Valid(body) {
		response.Content = &pb.Response_Body{Body: string(body)}
	}
	return response, err
}

func eraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "erase RECORD", Short: "Drop a stored response; the request still cannot run again",
		Example: "  onceward records erase apis/payments/records/HASH",
	}
	request := &pb.EraseRecordRequest{}
	registerEtag(cmd, &request.Etag)
	return online(cmd, func(c *call) error {
		request.Name = c.args[0]
		return c.record(c.records.EraseRecord(c.ctx, request))
	})
}

func (p printer) record(r *pb.Record, err error) error {
	if err != nil {
		return err
	}
	return p.result(r, recordRows(r)...)
}

func recordRows(r *pb.Record) [][]string {
	fence, response := numberText(r.Fence), "not stored"
	if r.Recovered {
		fence += " (took over an abandoned claim)"
	}
	if r.ResponseRetained {
		response = "stored"
	}
	var rows [][]string
	for _, field := range [][2]string{
		{"record", r.Name}, {"state", policy.EnumText(r.State)}, {"mode", policy.EnumText(r.Mode)},
		{"operationId", r.OperationId}, {"fence", fence},
		{"claimed", timeText(r.ClaimTime)}, {"holdExpires", timeText(r.HoldExpireTime)}, {"expires", timeText(r.ExpireTime)},
		{"status", numberText(r.Status)}, {"response", response}, {"etag", r.Etag},
	} {
		rows = appendField(rows, field[0], field[1])
	}
	return rows
}

func timeText(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}
