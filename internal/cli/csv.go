package cli

import (
	"encoding/csv"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/lib/text"
)

func (a *app) csvFlag(cmd *cobra.Command, into *bool) {
	cmd.Flags().BoolVar(into, "csv", false, "print the result as CSV")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *into && a.json {
			return usage("pass one of them", "--csv and --json do not go together")
		}
		return nil
	}
}

// printCSV prints the rows that write gives. What a spreadsheet would take for a formula stays text.
func (c *console) printCSV(write func(row func(cells ...string))) error {
	w := csv.NewWriter(c.stdout)
	write(func(cells ...string) {
		for i, cell := range cells {
			cells[i] = text.Printable(cell)
			if _, err := strconv.ParseFloat(cell, 64); (err != nil || strings.ContainsAny(cell, "iI")) && strings.IndexAny(strings.TrimSpace(cells[i]), "=+-@") == 0 {
				cells[i] = "'" + cells[i]
			}
		}
		_ = w.Write(cells) // Error reports it
	})
	w.Flush()
	return w.Error()
}
