package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/server/internal/policy"
)

// printer writes a command's result for people, or as JSON.
type printer struct {
	out, notes io.Writer
	json       bool
}

// result prints the message as JSON, or else the rows in aligned columns.
func (p printer) result(message proto.Message, rows ...[]string) error {
	if !p.json {
		return p.table(rows)
	}
	text, err := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(message)
	if err != nil {
		return err
	}
	return p.encode(json.RawMessage(text))
}

func (p printer) encode(value any) error {
	encoder := json.NewEncoder(p.out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (p printer) table(rows [][]string) error {
	columns := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	return columns.Flush()
}

// resource prints a policy, an API or a group, a setting to a line.
func (p printer) resource(message proto.Message, err error) error {
	if err != nil {
		return err
	}
	var rows [][]string
	for _, setting := range policy.Describe(message) {
		rows = appendField(rows, setting.Field, setting.Text)
	}
	return p.result(message, rows...)
}

// note tells a person something that is not part of the result.
func (p printer) note(format string, args ...any) {
	fmt.Fprintln(p.notes, printable(fmt.Sprintf(format, args...)))
}

func line(format string, args ...any) []string { return []string{fmt.Sprintf(format, args...)} }

func appendField(rows [][]string, name, text string) [][]string {
	if text == "" {
		return rows
	}
	return append(rows, []string{name + ":", text})
}

func orDash(text string) string { return cmp.Or(text, "-") }

// printable escapes whatever could move the cursor, recolour the terminal or reorder a line.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return safe.String()
}
