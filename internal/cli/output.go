package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/sortie/sortie/internal/lib/text"
)

func (c *console) printJSON(v any) error {
	c.hasPrintedJSON = true
	encoder := json.NewEncoder(c.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// printIfJSON is for a command whose only result on stdout is its JSON.
func (c *console) printIfJSON(v any) error {
	if !c.wantsJSON {
		return nil
	}
	return c.printJSON(v)
}

// printResult prints a command's result: v for --json, and otherwise one line.
func (c *console) printResult(line string, v any) error {
	if c.wantsJSON {
		return c.printJSON(v)
	}
	_, err := fmt.Fprintln(c.stdout, line)
	return err
}

// A table is rows of cells.
type table [][]string

// writeTables puts an empty line between tables.
func writeTables(to io.Writer, tables []table) error {
	for i, rows := range tables {
		if i > 0 {
			fmt.Fprintln(to)
		}
		if err := writeTable(to, rows); err != nil {
			return err
		}
	}
	return nil
}

// writeTable aligns a table's columns.
func writeTable(to io.Writer, rows table) error {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Printable(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	if err := w.Flush(); err != nil {
		return err
	}

	for line := range strings.Lines(aligned.String()) {
		if _, err := fmt.Fprintln(to, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}
