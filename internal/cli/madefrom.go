package cli

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/run"
)

// madeFromRows gives `status` a row for each run that this one builds on.
func madeFromRows(view run.View) table {
	var rows table
	label := "made from"
	for _, earlier := range view.MadeFrom {
		rows = append(rows, []string{label, describeEarlier(earlier)})
		label = ""
	}
	return rows
}

// describeEarlier gives, for example, "run 1t6qtcwern5m (prep): data as the input data".
func describeEarlier(e run.EarlierView) string {
	description := fmt.Sprintf("run %s (%s)", e.ID, e.Name)
	if e.Target != "" {
		description += " on " + e.Target
	}

	var taken []string
	if e.From {
		taken = append(taken, "copies of its files")
	}
	for _, name := range slices.Sorted(maps.Keys(e.Inputs)) {
		taken = append(taken, path.Join(".", e.Inputs[name])+" as the input "+name)
	}
	if taken == nil {
		return description + ": only its success"
	}
	return description + ": " + strings.Join(taken, ", ")
}
