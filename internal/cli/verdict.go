package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/text"
)

// printVerdict writes a diagnosis to one of the console's streams.
func printVerdict(con *console, w io.Writer, verdict client.Verdict) {
	hasColour := con.isFancy && isTerminal(w)
	// Only the first line of a section has its label.
	section := func(labelColour colour, label string, lines ...string) {
		for _, line := range lines {
			padded := fmt.Sprintf("%-9s", label)
			if hasColour {
				padded = labelColour.paint(padded)
			}
			fmt.Fprintf(w, "%s %.600s\n", padded, text.Printable(line))
			label = ""
		}
	}

	section(red, "cause:", fmt.Sprintf("%s: %s", verdict.Cause, verdict.Summary))
	section(dim, "evidence:", describeEvidence(verdict.Evidence)...)
	if verdict.Fix != "" {
		section(cyan, "fix:", verdict.Fix)
	}
	if verdict.Changed != nil {
		section(dim, "changed:", describeChanges(*verdict.Changed))
	}

	var harmless []string
	for _, noise := range verdict.Harmless[:min(len(verdict.Harmless), 3)] {
		harmless = append(harmless, fmt.Sprintf("%s (in %s)", noise.Summary, describeSources(noise.Sources)))
	}
	section(dim, "harmless:", harmless...)
}

func describeEvidence(evidence []diagnose.Evidence) []string {
	var lines []string
	for _, e := range evidence {
		where := e.Source
		if e.Line != 0 {
			where += fmt.Sprint(":", e.Line)
		}
		lines = append(lines, where+"  "+e.Text)
	}
	return lines
}

func describeChanges(changes client.Changes) string {
	var parts []string
	if len(changes.Files) > 0 {
		parts = append(parts, text.Some(changes.Files, 5))
	}
	parts = append(parts, changes.Settings[:min(len(changes.Settings), 3)]...)
	if len(changes.Packages) > 0 {
		parts = append(parts, text.Some(changes.Packages, 4))
	}
	if len(parts) == 0 {
		parts = []string{"nothing in the files or the settings"}
	}
	return fmt.Sprintf("since run %s succeeded: %s", changes.Since, strings.Join(parts, "; "))
}

// describeSources names one or two logs, and counts more by their role, as in "640 logs of actor".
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
