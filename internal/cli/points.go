package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"

	"github.com/sortie/sortie/internal/run/metrics"
)

// A loggedBy is the metrics of one run. If several are written together, it also has what tells it from the others.
type loggedBy struct {
	series []metrics.Series
	// cells start each of its rows in CSV, and members each of its objects in JSON.
	cells   []string
	members string
}

// pointRows yields a header, which starts with some columns, and then a row for each point.
func pointRows(columns []string, runs []loggedBy) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		if !yield(slices.Concat(columns, []string{"name", "step", "value"})) {
			return
		}
		for _, logged := range runs {
			for _, series := range logged.series {
				for i, value := range series.Values {
					point := []string{series.Name, strconv.FormatInt(series.Steps[i], 10), exactNumber(value)}
					if !yield(slices.Concat(logged.cells, point)) {
						return
					}
				}
			}
		}
	}
}

func exactNumber(value float64) string { return strconv.FormatFloat(value, 'g', -1, 64) }

// writePointsAsJSON writes a public format, one point on each line, since there may be millions.
func writePointsAsJSON(to io.Writer, runs []loggedBy) error {
	w := bufio.NewWriter(to)
	separator := "["
	end := "[]"
	for _, logged := range runs {
		for _, series := range logged.series {
			name, _ := json.Marshal(series.Name) // A string cannot fail.
			for i, value := range series.Values {
				fmt.Fprintf(w, "%s\n  {%s\"name\": %s, \"step\": %d, \"value\": %v}", separator, logged.members, name, series.Steps[i], value)
				separator = ","
				end = "\n]"
			}
		}
	}
	fmt.Fprintln(w, end)
	return w.Flush()
}
