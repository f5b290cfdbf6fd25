package cli

import (
	"encoding/csv"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/lib/text"
)

func addCSVFlag(con *console, cmd *cobra.Command, into *bool) {
	cmd.Flags().BoolVar(into, "csv", false, "print the result as CSV")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *into && con.wantsJSON {
			return usage("pass one of them", "--csv and --json do not go together")
		}
		return nil
	}
}

// writeCSV writes rows as they come, since there may be millions.
func writeCSV(to io.Writer, rows iter.Seq[[]string]) error {
	w := csv.NewWriter(to)
	var cells []string
	for row := range rows {
		cells = cells[:0]
		for _, cell := range row {
			cells = append(cells, csvCell(cell))
		}
		if err := w.Write(cells); err != nil {
			return err
		}
	}
	w.Flush()
	return w.Error()
}

// csvCell makes a cell printable. What a spreadsheet would take for a formula stays text.
func csvCell(cell string) string {
	printable := text.Printable(cell)
	startsLikeFormula := strings.IndexAny(strings.TrimSpace(printable), "=+-@") == 0
	if !startsLikeFormula {
		return printable
	}
	// Go reads -Inf as a number, and a spreadsheet does not.
	if _, err := strconv.ParseFloat(cell, 64); err == nil && !strings.ContainsAny(cell, "iI") {
		return printable
	}
	return "'" + printable
}
