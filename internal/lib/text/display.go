package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

var escapeSequence = Pattern(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))`)

// Printable returns s as one line that cannot steer a terminal.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t' || r == '\n':
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, escapeSequence().ReplaceAllString(s, ""))
}

// LastFrame returns what a terminal would show of a line that a progress bar
// has redrawn with carriage returns.
func LastFrame(line string) string {
	line = strings.TrimRight(line, "\r")
	return line[strings.LastIndexByte(line, '\r')+1:]
}

// LastLines returns the last n lines of output that are not blank, made printable.
func LastLines(output string, n int) []string {
	var lines []string
	for line := range strings.SplitSeq(output, "\n") {
		shown := Printable(LastFrame(line))
		if strings.TrimSpace(shown) != "" {
			lines = append(lines, shown)
		}
	}
	return lines[max(0, len(lines)-n):]
}

// Count returns "1 file" or "2 files".
func Count(n int, noun string) string {
	counted := strconv.Itoa(n) + " " + noun
	switch {
	case n == 1:
		return counted
	case strings.HasSuffix(noun, "s"):
		return counted + "es"
	}
	return counted + "s"
}

// Some joins at most limit of the items, and counts the rest.
func Some(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}
