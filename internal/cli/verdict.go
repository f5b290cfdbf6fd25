package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
)

func (c *console) printVerdict(w io.Writer, v client.Verdict) {
	row := func(colour, label, format string, args ...any) {
		if label = fmt.Sprintf("%-9s", label); c.fancy && isTerminal(w) {
			label = "\x1b[" + colour + "m" + label + "\x1b[0m"
		}
		fmt.Fprintf(w, "%s %.600s\n", label, text.Printable(fmt.Sprintf(format, args...)))
	}
	row(red, "cause:", "%s: %s", v.Cause, v.Summary)
	label := "evidence:"
	for _, e := range v.Evidence {
		row(dim, label, "%s  %s", strings.TrimSuffix(fmt.Sprint(e.Source, ":", e.Line), ":0"), e.Text)
		label = ""
	}
	if v.Fix != "" {
		row(cyan, "fix:", "%s", v.Fix)
	}
	if ch := v.Changed; ch != nil {
		changes := slices.Clone(ch.Settings[:min(len(ch.Settings), 3)])
		if len(ch.Files) > 0 {
			changes = slices.Insert(changes, 0, text.Some(ch.Files, 5))
		}
		if len(changes) == 0 {
			changes = []string{"nothing in the files or the settings"}
		}
		row(dim, "changed:", "since run %s succeeded: %s", ch.Since, strings.Join(changes, "; "))
	}
	label = "harmless:"
	for _, noise := range v.Harmless[:min(len(v.Harmless), 3)] {
		row(dim, label, "%s (in %s)", noise.Summary, describeSources(noise.Sources))
		label = ""
	}
}

// describeSources counts a role's processes, as in "640 of actor", and names anything else.
func describeSources(sources []string) string {
	if len(sources) <= 2 {
		return strings.Join(sources, " and ")
	}
	counts := map[string]int{}
	for _, source := range sources {
		role, _, _ := strings.Cut(source, "/")
		counts[role]++
	}
	var parts []string
	for _, role := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, text.Count(counts[role], "log")+" of "+role)
	}
	return text.Some(parts, 4)
}
