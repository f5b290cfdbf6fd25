package runnerbuild

import (
	"bufio"
	"io"
	"strings"
)

// followCompile reads the output of `go build -v`, which names each package as it begins it.
// It reports how many of the stale packages have been begun, and returns the other lines.
func followCompile(output io.Reader, stale []string, report func(begun, total int)) string {
	isStale := map[string]bool{}
	for _, name := range stale {
		isStale[name] = true
	}

	var said strings.Builder
	begun := 0
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		if !isStale[lines.Text()] {
			said.WriteString(lines.Text() + "\n")
			continue
		}
		begun++
		if report != nil {
			report(begun, len(stale))
		}
	}
	_, _ = io.Copy(io.Discard, output) // After a line that is too long, go must still be able to end.
	return said.String()
}
